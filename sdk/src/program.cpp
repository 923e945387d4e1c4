#include <gemmery/program.hpp>

#include "types.hpp"

#include <algorithm>

namespace gemmery {
namespace {

bool is_unrounded(const Tensor& tensor) {
    return tensor.kind == Tensor::Kind::intermediate && tensor.dtype == DType::f32;
}

} // namespace

std::uint64_t Tensor::bytes() const {
    if (std::ranges::any_of(shape, [](const Size& extent) { return extent.value == 0; }))
        return 0;
    std::int64_t elements = 1;
    for (const Axis axis : {batch_axis, row_axis, column_axis}) {
        std::int64_t reach = 0;
        if (__builtin_mul_overflow(shape[axis].value - 1, strides[axis].value, &reach) || reach < 0 ||
            reach > largest_span - elements)
            throw bad_input(place, "tensor '{}' is too large: it spans more than 2^56 elements", name);
        elements += reach;
    }
    return (static_cast<std::uint64_t>(elements) * bits_of(dtype) + 7) / 8;
}

std::string_view name_of(OpKind kind) {
    constexpr std::array names{"gemm", "add",  "sub",  "mul",  "div",  "max",     "min",     "scale",
                               "exp",  "relu", "gelu", "silu", "cast", "row_max", "row_sum", "softmax"};
    return names[static_cast<std::size_t>(kind)];
}

bool gives_fractions(OpKind kind) {
    using enum OpKind;
    return kind == div || kind == exp || kind == gelu || kind == silu || kind == softmax;
}

const Op* Program::producer(TensorId id) const {
    const auto op = std::ranges::find(ops, id, &Op::out);
    return op == ops.end() ? nullptr : &*op;
}

DType Program::compute_type(const Op& op) const {
    const DType type = operand_type(*this, op);
    return type == DType::i32 && can_wrap(op.kind) ? arithmetic_type((*this)[op.out].dtype) : type;
}

std::array<DType, 2> Program::product_types(const Op& op) const {
    const Tensor& a = (*this)[op.a];
    const Tensor& b = (*this)[op.b.value()];
    const auto adapts = [](const Tensor& factor, const Tensor& other) {
        const bool computed_integer = factor.kind == Tensor::Kind::intermediate && factor.dtype == DType::i32;
        return is_unrounded(factor) || (computed_integer && !is_integer(other.dtype));
    };
    if (!adapts(a, b) && !adapts(b, a))
        return {a.dtype, b.dtype};
    const DType other = adapts(a, b) ? b.dtype : a.dtype;
    // bf16 holds every value of 8 bits or fewer exactly, and has the range of f32.
    const DType both = bits_of(other) <= 8 ? DType::bf16 : is_integer(other) ? DType::f32 : other;
    return {both, both};
}

std::optional<DType> Program::exponentials_type(const Op& product, int factor) const {
    const TensorId weights = factor == 0 ? product.a : product.b.value();
    const bool rows_along_k = factor == 0 ? !product.transpose_a : product.transpose_b;
    if (!is_unrounded((*this)[weights]) || producer(weights)->kind != OpKind::softmax || !rows_along_k ||
        product.block_scales_a || product.block_scales_b)
        return std::nullopt;
    // Always the format with three mantissa bits, since exponentials need precision more than range.
    switch ((*this)[factor == 0 ? *product.b : product.a].dtype) {
    case DType::f8:
    case DType::bf8: return DType::f8;
    case DType::f8_fnuz:
    case DType::bf8_fnuz: return DType::f8_fnuz;
    default: return std::nullopt;
    }
}

} // namespace gemmery
