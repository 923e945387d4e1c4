gemmery_add_tests(programs TARGETS ${GEMMERY_TARGETS})
