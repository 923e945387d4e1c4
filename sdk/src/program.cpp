#include <gemmery/program.hpp>

#include <algorithm>

namespace gemmery {

std::uint64_t Tensor::bytes() const {
    if (std::ranges::any_of(shape, [](const Size& extent) { return extent.value == 0; }))
        return 0;
    constexpr std::int64_t most_elements = std::int64_t{1} << 56;
    std::int64_t elements = 1;
    for (const Axis axis : {batch_axis, row_axis, column_axis}) {
        std::int64_t reach = 0;
        if (__builtin_mul_overflow(shape[axis].value - 1, strides[axis].value, &reach) || reach < 0 ||
            reach > most_elements - elements)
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

DType Program::compute_type(const Op& op) const {
    const auto [a, b] = op.kind == OpKind::gemm ? product_types(op)
                                                : std::array{(*this)[op.a].dtype, (*this)[op.b.value_or(op.a)].dtype};
    if (a == DType::f64 || b == DType::f64)
        return DType::f64;
    const bool fractional = op.kind == OpKind::div || op.kind == OpKind::exp || op.kind == OpKind::gelu ||
                            op.kind == OpKind::silu || op.kind == OpKind::softmax;
    return is_integer(a) && is_integer(b) && !fractional ? DType::i32 : DType::f32;
}

std::array<DType, 2> Program::product_types(const Op& op) const {
    const Tensor& a = (*this)[op.a];
    const Tensor& b = (*this)[op.b.value()];
    const auto adapts = [](const Tensor& t) { return t.kind == Tensor::Kind::intermediate && t.dtype == DType::f32; };
    return {adapts(a) ? b.dtype : a.dtype, adapts(b) ? a.dtype : b.dtype};
}

} // namespace gemmery
