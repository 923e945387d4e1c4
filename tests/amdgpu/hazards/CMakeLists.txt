gemmery_add_tests(hazards FAMILY amdgpu TARGETS ${GEMMERY_GPUS})
