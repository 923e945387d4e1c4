gemmery_add_tests(spec_002 FAMILY amdgpu TARGETS ${GEMMERY_GPUS})
