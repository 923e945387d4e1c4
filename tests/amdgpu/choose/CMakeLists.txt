gemmery_add_tests(amdgpu_choose FAMILY amdgpu TARGETS ${GEMMERY_GPUS})
