gemmery_add_tests(check_command CLI TARGETS gfx950 gfx1100)
