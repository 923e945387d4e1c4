#pragma once

// A tile program with sizes: the free choices, and all that follows from them.

#include "plan/parameters.hpp"
#include "plan/slicing.hpp"
#include "plan/tile_program.hpp"

#include <optional>

namespace gemmery::amdgpu {

/// The most tiles that a loop fetches ahead from memory.
constexpr int deepest_prefetch = 4;

/// The bytes of code that a branch can span.
inline constexpr int branch_reach = 128 * 1024;

struct Tuning {
    SmallVector<const MatrixInstruction*, 2> instructions; ///< by group
    Tiling tiling;
    /// Terms in one iteration of a loop over tiles: DepthU. In a kernel without products, those loops take their size
    /// from the tiling, and this applies to serial loops.
    int depth = 1;
    int global_prefetch = 2;
    int local_prefetch = 1;
    int buffers = 2;
    std::optional<bool> direct;         ///< empty to decide for each operand
    std::array<bool, 2> to_registers{}; ///< by axis: whether the operands along it skip LDS
    bool padded = false; ///< tiles have gaps in place of a swizzle, which takes more LDS but fewer address registers
    int splits = 1;
};

/// Whether the tuning takes the operand from memory straight to registers.
inline bool skips_lds(const Tuning& tuning, const MatrixOperand& operand) {
    return tuning.to_registers[operand.source.axis] && operand.source.k_per_element == 1;
}

/// The smallest depth that the instruction allows in this group; the others are its multiples.
int least_depth(const ProductGroup& group, const MatrixInstruction& matrix);
/// The smallest depth that all of the program's loops over tiles allow.
int least_depth(const TileProgram& program, const Tuning& tuning);
/// Values of a loop's index in one iteration.
int loop_tile(const TileProgram& program, const Tuning& tuning, int loop);
/// The tiling of the values whose run index is that of the loop `frame`, or the kernel's if `frame` is -1. In a kernel
/// with products, waves divide only the kernel's own run index: each wave has a whole tile of any other.
Tiling tiling_of(const TileProgram& program, const Tuning& tuning, int frame);

/// How a product group works through one tile of K.
struct GroupPlan {
    /// Matrix instructions along K that share one read of fragments, and together make a *step*. If an f16 instruction
    /// takes 4 values from each lane, a packing of 2 lets one 16-byte read feed two instructions.
    int k_packing = 1;
    int steps = 1;                          ///< that each wave takes in a tile
    int operand_sets = 1;                   ///< sets of fragment registers, which the steps take in turn
    std::array<FragmentLayout, 2> fragment; ///< of a step, by axis
    int agprs = 0;                          ///< that hold its first accumulators
    bool fragments_in_agprs = false;
};

/// The registers, LDS and waves of a workgroup. The VGPR count is an estimate: the allocator has the last word.
struct KernelResources {
    int vgprs = 0;
    int agprs = 0;
    int lds_bytes = 0;
    int waves = 1;

    int workgroups_per_unit(const Chip& chip) const {
        const int allocated = chip.registers.allocated(vgprs, agprs);
        return chip.occupancy({.waves = waves, .vgprs = allocated, .lds_bytes = lds_bytes}).workgroups();
    }
};

/// A closed-form estimate of a launch's time.
struct Cost {
    double clocks = 0;
    std::string_view bound; ///< what takes longest
};

struct KernelPlan {
    const TileProgram* program = nullptr;
    Tuning tuning;
    SmallVector<GroupPlan, 2> groups;
    SmallVector<LdsTilePlan, 4> tiles; ///< by operand; only for those whose route is `lds`
    int exchange_base = 0;             ///< in LDS, of the place where waves combine their reductions
    Slicing slicing;
    KernelResources resources;
    Cost cost;
    /// Whether the lowering recomputes values instead of keeping them in registers. It is set once the allocator has
    /// failed.
    bool frugal = false;
};

/// Whether a loop's reads from LDS run ahead into its next iteration. Only a loop whose body is a single product group
/// can do that.
bool reads_wrap(const TileLoop& loop, const Tuning& tuning);

/// Whether a group reads each fragment from LDS just before its products, and not a step's worth at once.
inline bool reads_on_demand(const ProductGroup& group, const Tuning& tuning) {
    return group.can_read_on_demand() && tuning.local_prefetch == 0;
}
/// How many reads on demand share one wait. As many again are issued ahead of them.
inline int reads_together(int fragment_registers) { return std::clamp(16 / fragment_registers, 1, 4); }

/// Whether each block that a block reduction combines lies within one wave.
bool has_whole_blocks(const TileProgram& program, const Tiling& tiling);

/// Whether one tile holds a whole row, so that what one loop over it loads stays in registers for the next.
bool keeps_row(const TileProgram& program, const Tuning& tuning);

/// The VGPRs that a wave may use if `waves` of them are to fit one unit.
int vgpr_limit(const Chip& chip, int waves, int agprs);

/// What the search works on.
struct SearchRequest {
    const GeneratorFacts& facts;
    const Choices& choices;
    int most_vgprs = std::numeric_limits<int>::max();
};

/// Completes the tuning with the user's settings, or else with the fastest values that could work. Then gives up
/// buffers and prefetching that the user left open, until the plan fits the chip. If it never fits, `faults` says why
/// the last attempt failed.
std::optional<KernelPlan> fit(const SearchRequest& request, const TileProgram& program, Tuning tuning, Faults& faults);

} // namespace gemmery::amdgpu
