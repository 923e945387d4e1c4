#pragma once

#include <gemmery/amdgpu/isa.hpp>
#include <gemmery/amdgpu/matrix.hpp>
#include <gemmery/arithmetic.hpp>
#include <gemmery/target.hpp>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace gemmery::amdgpu {

/// Table `registers`. Counts are for the default wave size.
struct RegisterFacts {
    int vgprs = 256; ///< the most that one wave can use
    int agprs = 0;
    int sgprs = 102;
    int vgprs_per_simd = 512; ///< AGPRs included, unless they are separate
    int vgpr_granule = 8;     ///< VGPRs are allocated in multiples of this
    int vgpr_alignment = 1;   ///< a register tuple starts at a multiple of this
    int max_waves_per_simd = 8;
    /// The AGPRs are a second file of `vgprs_per_simd` registers, and a wave is allocated the same number from both
    /// files.
    bool separate_agprs = false;

    static constexpr int accum_granule = 4;
    /// Where a wave's AGPRs start, on a chip that keeps them after its VGPRs in one register file.
    static int accum_offset(int its_vgprs) { return round_up(its_vgprs, accum_granule); }
    /// How many of `vgprs_per_simd` a wave takes for so many VGPRs and AGPRs.
    int allocated(int its_vgprs, int its_agprs) const {
        return separate_agprs || its_agprs == 0 ? std::max(its_vgprs, its_agprs) : accum_offset(its_vgprs) + its_agprs;
    }
};

/// Table `lds`.
struct LdsFacts {
    int bytes = 65536; ///< for one workgroup
    int bytes_per_unit = 65536;
    int banks = 32;
    /// The sets of lanes that a 128-bit read serves together. Empty if not known.
    std::vector<std::vector<int>> wide_read_phases;
};

/// Table `entry`: a wave's registers when it starts. In generated kernels the argument pointer is
/// s[0:1], preloaded arguments follow it, and v0 holds the work-item id.
struct EntryFacts {
    bool workgroup_ids_in_ttmp = false; ///< otherwise x, y and z follow the user SGPRs
    int min_user_sgprs = 0;             ///< in wave32, the number of user SGPRs is padded to this
    int max_user_sgprs = 16;
    bool preloads_arguments = false;
    /// Firmware that preloads arguments skips this many bytes of the kernel. Older firmware enters at its start.
    int preload_prologue_bytes = 256;
    bool packed_workitem_ids = true; ///< 10 bits each in v0; otherwise x, y and z are v0, v1 and v2
    /// Scratch is accessed by buffer instructions, with a descriptor in the first user SGPRs and a per-wave offset.
    bool private_segment_buffer = false;
};

/// Table `buffer`: the layout of a buffer descriptor. With the defaults, bits 47:0 hold the base address and bits 95:64
/// the size. `raw_word3` is bits 127:96 for a buffer of plain bytes.
struct BufferFacts {
    int base_bits = 48;
    int size_first_bit = 64;
    int size_bits = 32;
    std::uint32_t raw_word3 = 0;
    int max_offset = 4095; ///< the largest immediate offset of an instruction
};

/// Table `device`: the whole GPU, for estimates.
struct DeviceFacts {
    int units = 1; ///< the CUs or WGPs, each of which holds whole workgroups
    int simds_per_unit = 4;
    int chiplets = 1;
    double gigahertz = 1;
    double memory_bytes_per_clock = 1;
    double cache_bytes_per_clock = 1; ///< from L2, all units together
    std::int64_t cache_bytes = 0;     ///< of L2 in one chiplet
    double outer_cache_bytes_per_clock = 0;
    std::int64_t outer_cache_bytes = 0; ///< between L2 and memory; 0 if there is none
};

/// The resources that one workgroup occupies in its CU or WGP.
struct Footprint {
    int waves = 1;
    int vgprs = 0; ///< of one wave, AGPRs included
    int lds_bytes = 0;
    int wave_size = 0; ///< 0 for the chip's default
};

/// How many workgroups each resource of a unit has room for.
struct Occupancy {
    int by_waves = 0;
    int by_registers = 0;
    int by_lds = 0;

    int workgroups() const { return std::min({by_waves, by_registers, by_lds}); }
};

/// The facts that the planner, the lowering, the codec and the other parts of a GPU target all need. Each part reads
/// anything else from its own section of the table.
class Chip {
public:
    explicit Chip(const Capabilities& capabilities);
    ~Chip();

    const Isa& isa() const { return isa(wave_size); }
    /// Throws if the chip lacks that wave size.
    const Isa& isa(int lanes) const;
    /// The instruction set that a kernel's attributes ask for.
    const Isa& isa(const Kernel& kernel) const;

    Occupancy occupancy(const Footprint& footprint) const;

    const Value& table;    ///< the whole capability table, which outlives the chip
    std::string processor; ///< LLVM's name, with any features
    int wave_size = 64;    ///< the default
    RegisterFacts registers;
    LdsFacts lds;
    EntryFacts entry;
    BufferFacts buffer;
    DeviceFacts device;
    std::vector<MatrixInstruction> matrix;

private:
    std::vector<std::unique_ptr<Isa>> isas_;
};

/// Keys of Kernel::attributes. An absent one has the chip's default, or 0.
namespace attribute {
inline constexpr std::string_view wave_size = "wave_size";
/// Dwords of arguments that arrive in SGPRs. On a chip with EntryFacts::preload_prologue_bytes, the kernel's first
/// block loads those registers for firmware that cannot preload, and the codec pads the block to that size.
inline constexpr std::string_view preloaded_dwords = "preloaded_dwords";
} // namespace attribute

} // namespace gemmery::amdgpu
