// Kernels that compile both for a GPU and for the host. For a code object:
//   clang-22 -x hip --offload-arch=gfx950 --cuda-device-only --no-gpu-bundle-output -nogpuinc -nogpulib
//            -std=c++20 -O3 -ffp-contract=off all.hip -o all.hsaco

#include "portable.hip"

#include "control.hip"
#include "cooperation.hip"
#include "floats.hip"
#include "integers.hip"
#include "memory.hip"
