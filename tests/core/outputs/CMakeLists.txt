gemmery_add_tests(outputs CLI TARGETS gfx950)
