gemmery_add_tests(threaded TARGETS ${GEMMERY_TARGETS})
