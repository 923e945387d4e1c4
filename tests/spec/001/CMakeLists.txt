gemmery_add_tests(spec_001 FAMILY pe TARGETS kernbench-pe)
