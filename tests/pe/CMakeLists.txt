gemmery_add_tests(pe FAMILY pe TARGETS kernbench-pe)
