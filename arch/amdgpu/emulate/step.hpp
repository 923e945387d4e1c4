#pragma once

#include "emulate/meanings.hpp"
#include "emulate/wave.hpp"

#include <memory>

namespace gemmery::amdgpu::emulate {

constexpr u32 width_of(Format format) {
    switch (format) {
    case Format::b64:
    case Format::f64: return 64;
    case Format::uint16:
    case Format::int16:
    case Format::f16:
    case Format::bf16: return 16;
    case Format::uint8: return 8;
    default: return 32;
    }
}

constexpr bool is_float(Format format) {
    return format == Format::f32 || format == Format::f64 || format == Format::f16 || format == Format::bf16;
}

/// DPP: where each lane takes its first source from.
struct Shuffle {
    static constexpr u8 nowhere = 0xff;

    std::array<u8, max_lanes> from{};
    LaneSet enabled = ~LaneSet{0}; ///< by the row and bank masks
    bool zero_if_invalid = false;  ///< otherwise such a lane is not written
    bool reads_inactive = false;
};

struct Source {
    enum class Kind : u8 { constant, scalar, vector, lanes_below };

    Kind kind = Kind::constant;
    Format format = Format::b32;
    Reg reg = reg::zero;
    u8 shift = 0; ///< the field that is taken
    u8 bits = 32;
    bool sign_extended = false;
    bool flushed = false;
    bool plain = true; ///< it needs none of the changes around this
    u32 keep = ~0U;    ///< abs and neg, on the highest word
    u32 flip = 0;
    u64 constant = 0;
};

struct Destination {
    /// What happens to the bits around the field.
    enum class Rest : u8 { zeroed, sign_extended, kept };

    Format format = Format::none;
    Reg reg = reg::sink;
    u8 shift = 0;
    u8 bits = 32;
    Rest rest = Rest::zeroed;
    bool clamped = false;
    bool flushed = false;
    bool saturates = false;
    bool plain = true;
    float scale = 1;
};

/// One use of a Meaning. Packed and dual instructions have two, and read for both before either writes.
struct Step {
    Variants<const Columns&>::Function kernel = nullptr;
    SmallVector<Source, Columns::max_sources> sources;
    Destination result;
    SmallVector<Reg, 2> flags; ///< the masks, or SCC, that get the lanes' flags
    u32 parameter = 0;
};

struct Steps {
    std::vector<Step> steps;
    std::shared_ptr<const Shuffle> shuffle;
    bool scalar = false; ///< it runs whatever EXEC is, for one lane's result
};

Variants<Wave&, const Steps&>::Function step_runner(Simd simd);

} // namespace gemmery::amdgpu::emulate
