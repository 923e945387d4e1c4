gemmery_add_tests(core_report CLI TARGETS ${GEMMERY_TARGETS})
