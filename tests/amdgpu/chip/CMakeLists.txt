gemmery_add_tests(amdgpu_chip FAMILY amdgpu TARGETS ${GEMMERY_GPUS})
