gemmery_add_tests(spec_003 FAMILY amdgpu TARGETS ${GEMMERY_GPUS})
