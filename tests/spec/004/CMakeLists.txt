gemmery_add_tests(spec_004 FAMILY amdgpu TARGETS gfx950)
