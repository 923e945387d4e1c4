// All that is particular to gfx1250 is in its capability tables.

#include <gemmery/amdgpu/gpu_target.hpp>

GEMMERY_PLUGIN(gemmery::amdgpu::GpuPlugin);
