gemmery_add_tests(spec_000 FAMILY pe TARGETS kernbench-pe)
