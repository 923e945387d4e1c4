gemmery_add_tests(sdk GENERAL)
