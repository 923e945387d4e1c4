#pragma once

#include "plan/stream.hpp"

#include <array>
#include <optional>

namespace gemmery::amdgpu {

/// One side of a product. Side 0 gives the rows that run along a lane's registers, and side 1 those
/// that run across lanes.
struct ProductOperand {
    TensorId tensor{};
    Axis k_axis = column_axis;
    DType type = DType::f16;
    std::int64_t extent = 1;
    /// Empty if the kernel computes the operand, which then comes from registers.
    std::optional<StreamSource> stream;
    std::optional<StreamSource> scales;
};

/// All that planning needs to know of a product.
struct ProductProblem {
    std::array<ProductOperand, 2> sides;
    TensorId out{};
    DType accumulator = DType::f32;
    std::int64_t k = 1;
    std::int64_t batch = 1;

    bool scaled() const { return sides[0].scales || sides[1].scales; }
    bool from_memory() const { return sides[0].stream && sides[1].stream; }
    bool fits(const MatrixInstruction& matrix) const;
};

/// How a workgroup's waves and their matrix instructions cover a tile.
struct Tiling {
    int side = 16; ///< of one instruction's result
    std::array<int, 2> fragments{1, 1};
    std::array<int, 2> waves{1, 1};

    int wave_extent(int axis) const { return side * fragments[axis]; }
    int extent(int axis) const { return wave_extent(axis) * waves[axis]; }
    int wave_count() const { return waves[0] * waves[1]; }
};

/// The free choices of a product.
struct Tuning {
    const MatrixInstruction* matrix = nullptr;
    Tiling tiling;
    int depth = 32;
    int global_prefetch = 2;
    int local_prefetch = 1;
    int buffers = 2;
    std::array<bool, 2> direct{};      ///< by side
    std::array<int, 2> vector_width{}; ///< by side; 0 to choose
    int splits = 1;
};

struct ProductPlan {
    ProductProblem problem;
    Tuning tuning;
    /// Matrix instructions along K that share one read of fragments, which makes a step.
    int fold = 1;
    int steps = 1;                          ///< in a tile
    int operand_sets = 1;                   ///< of registers, which the steps take in turn
    std::array<FragmentLayout, 2> fragment; ///< of a step
    SmallVector<StreamPlan, 4> streams;

    int lds_bytes = 0;
    int accumulators = 0; ///< registers
    int working_vgprs = 0;

    /// The stream of a side's values or of its scales, if it has one.
    const StreamPlan* stream(int side, bool scales = false) const;
};

/// Which rows of a result each lane holds. Where the instruction gives a lane every second row, side
/// 0 is fed to it in an order that makes runs of four.
FragmentLayout result_layout(const MatrixInstruction& matrix);

/// The smallest DepthU of an instruction; the others are its multiples.
int least_depth(const ProductProblem& problem, const MatrixInstruction& matrix);

/// Works out all that follows from a tuning. It allocates nothing unless `faults` explains.
ProductPlan plan_product(const Machine& machine, const ProductProblem& problem, const Tuning& tuning, Faults& faults);

} // namespace gemmery::amdgpu
