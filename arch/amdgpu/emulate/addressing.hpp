#pragma once

#include "emulate/decoder.hpp"
#include "emulate/places.hpp"

namespace gemmery::amdgpu::emulate {

/// Works out an instruction's addresses, and places its lanes.
using Locator = std::function<void(Wave&, const Request&, Places&)>;

/// For the instruction's own address space. `bytes` is what a scaled offset is multiplied by.
Locator make_locator(const Decoder& decoder, u32 bytes);
/// For `offset` bytes past the LDS address in `base`, or with no register, past M0 and `stride` bytes a lane.
Locator make_lds_locator(Reg base, u32 offset, u32 stride = 0, u32 traced_offset = 0);

} // namespace gemmery::amdgpu::emulate
