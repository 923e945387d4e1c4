#pragma once

#include <gemmery/diagnostic.hpp>
#include <gemmery/dtype.hpp>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace gemmery {

/// The most elements from a tensor's first to its last.
inline constexpr std::int64_t largest_span = std::int64_t{1} << 56;
/// The values of K that share one MX scale.
inline constexpr std::int64_t scale_block = 32;

/// An extent or a stride. One with a name is a kernel argument: the kernel must be right for any
/// value of it, and `value` only guides the plan. Equal names mean equal values.
struct Size {
    std::int64_t value = 1;
    std::string name;

    bool is_fixed(std::int64_t at) const { return name.empty() && value == at; }
};

/// Every tensor is a batch of matrices. Axes that it lacks have the fixed extent 1.
enum Axis : std::uint8_t { batch_axis, row_axis, column_axis };

enum class TensorId : std::uint32_t {};

struct Tensor {
    enum class Kind : std::uint8_t {
        input,
        output,       ///< later operations see it as stored, rounded to its type
        intermediate, ///< stays on chip
        scalar,       ///< a kernel argument, by default `value`
        constant,     ///< `value`
    };

    std::string name;
    Kind kind = Kind::intermediate;
    DType dtype = DType::f32;
    int rank = 2;                ///< how many of the last axes its user sees
    std::array<Size, 3> shape;   ///< by Axis
    std::array<Size, 3> strides; ///< in elements; the row or the column stride is fixed at 1
    double value = 0;
    Place place;

    bool in_memory() const { return kind == Kind::input || kind == Kind::output; }
    /// Whether elementwise operations repeat it along `axis`.
    bool broadcasts(Axis axis) const { return shape[axis].is_fixed(1); }
    Axis contiguous_axis() const { return strides[column_axis].is_fixed(1) ? column_axis : row_axis; }
    /// From the start of its first element to the end of its last.
    std::uint64_t bytes() const;
};

enum class OpKind : std::uint8_t {
    gemm,
    add,
    sub,
    mul,
    div,
    max,
    min,
    scale, ///< a times the scalar b; when b is 0 the result is 0 and a is never read
    exp,
    relu,
    gelu, ///< the tanh form
    silu,
    cast, ///< to the type of `out`
    row_max,
    row_sum,
    softmax,
};

std::string_view name_of(OpKind kind);
/// Whether it can give a fraction when its operands are whole numbers.
bool gives_fractions(OpKind kind);

/// One step of a program.
struct Op {
    OpKind kind = OpKind::gemm;
    TensorId a{};
    std::optional<TensorId> b;
    TensorId out{};
    bool transpose_a = false;
    bool transpose_b = false;
    /// E8M0 scales of a product, one per 32 values of K: M by K/32 for a, K/32 by N for b.
    std::optional<TensorId> block_scales_a;
    std::optional<TensorId> block_scales_b;
    Place place;
};

/// What to compute. Each tensor is written once, before any operation reads it.
struct Program {
    std::string name;
    std::vector<Tensor> tensors;
    std::vector<Op> ops;

    const Tensor& operator[](TensorId id) const { return tensors[static_cast<std::size_t>(id)]; }
    /// The operation that writes a tensor, or null.
    const Op* producer(TensorId id) const;

    /// The type in which `op` computes, or for a product accumulates: f64 if an operand is, and otherwise f32.
    /// Integers use i32 in a product, and on the way to a product of integers or to an integer output.
    DType compute_type(const Op& op) const;
    /// The types in which a and b enter a product. A computed factor takes the other factor's type if that
    /// is a float of 16 bits or more. Beside a narrower type, both become bf16. Two integers stay as they are.
    std::array<DType, 2> product_types(const Op& op) const;
    /// Where a product takes a softmax along its K and 8-bit floats, a kernel may instead round the
    /// exponentials to this type, multiply those, and divide by their sum last. `factor` is 0 for a, 1 for b.
    std::optional<DType> exponentials_type(const Op& product, int factor) const;
};

} // namespace gemmery
