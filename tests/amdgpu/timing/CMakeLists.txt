gemmery_add_tests(amdgpu_timing FAMILY amdgpu TARGETS ${GEMMERY_GPUS})
