gemmery_add_tests(isa GENERAL FAMILY amdgpu TARGETS ${GEMMERY_GPUS})
