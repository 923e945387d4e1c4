gemmery_add_tests(jobs GENERAL)
