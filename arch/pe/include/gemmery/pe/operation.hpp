#pragma once

#include <gemmery/pe/handle.hpp>
#include <gemmery/program.hpp>

#include <array>
#include <cstdint>

namespace gemmery::pe {

/// A set of scalar kernel arguments, one bit each.
using ScalarSet = std::uint64_t;

/// The guard of whatever only `scale` by `factor` reads.
inline ScalarSet guard_of(const Handle& factor) {
    return factor.space == MemorySpace::scalar ? ScalarSet{1} << factor.argument : 0;
}

/// An operation on matrices. A Context records composites, which are of any size and anywhere;
/// tiling cuts them into operations that one engine can do.
struct Operation {
    OpKind kind = OpKind::cast;
    Handle out;
    Handle a;
    Handle b;
    Handle scales_a; ///< of a product: M by K/32
    Handle scales_b; ///< K/32 by N
    DType compute = DType::f32;
    bool accumulate = false; ///< a product or reduction goes on from what `out` holds
    ScalarSet guard = 0;     ///< it is skipped if any of these is 0

    /// Pointers to `a`, `b` and the scales.
    static constexpr std::array inputs{&Operation::a, &Operation::b, &Operation::scales_a, &Operation::scales_b};
    /// Pointers to `out`, then the inputs.
    static constexpr std::array operands{&Operation::out, &Operation::a, &Operation::b, &Operation::scales_a,
                                         &Operation::scales_b};

    /// Whether each result sums up a whole row of `a`.
    bool reduces() const { return kind == OpKind::gemm || kind == OpKind::row_max || kind == OpKind::row_sum; }
    /// The scalars that make its inputs needless if any is 0.
    ScalarSet read_guard() const { return guard | (kind == OpKind::scale ? guard_of(b) : 0); }
    /// The shape of the result. Throws unless the operands are those of `kind`, in shapes that agree.
    Shape result_shape() const;
    /// Also throws unless `out` can hold the result.
    void validate() const;

    friend bool operator==(const Operation&, const Operation&) = default;
};

} // namespace gemmery::pe
