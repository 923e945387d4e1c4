gemmery_add_tests(targets CLI TARGETS ${GEMMERY_TARGETS} LIBRARIES gemmery::conformance)
