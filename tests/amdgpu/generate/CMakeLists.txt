gemmery_add_tests(amdgpu_generate FAMILY amdgpu TARGETS ${GEMMERY_GPUS})
