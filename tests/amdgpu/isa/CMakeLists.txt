gemmery_add_tests(isa GENERAL CLI FAMILY amdgpu TARGETS ${GEMMERY_GPUS})
