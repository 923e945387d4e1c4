#include "types.hpp"

#include <ranges>

namespace gemmery {

DType operand_type(const Program& program, const Op& op) {
    const auto [a, b] = op.kind == OpKind::gemm ? program.product_types(op)
                                                : std::array{program[op.a].dtype, program[op.b.value_or(op.a)].dtype};
    if (a == DType::f64 || b == DType::f64)
        return DType::f64;
    return is_integer(a) && is_integer(b) && !gives_fractions(op.kind) ? DType::i32 : DType::f32;
}

bool can_wrap(OpKind kind) {
    using enum OpKind;
    return kind == add || kind == sub || kind == mul || kind == scale || kind == row_sum;
}

void settle_integer_types(Program& program) {
    const auto index = [](TensorId id) { return static_cast<std::size_t>(id); };
    const auto type_is_given = [&](const Op& op) {
        return op.kind == OpKind::cast || program[op.out].kind == Tensor::Kind::output;
    };
    std::vector<bool> needed_as_integer(program.tensors.size());
    for (const Op& op : std::views::reverse(program.ops)) {
        const bool stays_integer = op.kind == OpKind::gemm || (type_is_given(op) ? is_integer(program[op.out].dtype)
                                                                                 : needed_as_integer[index(op.out)]);
        if (stays_integer && operand_type(program, op) == DType::i32)
            needed_as_integer[index(op.a)] = needed_as_integer[index(op.b.value_or(op.a))] = true;
    }
    for (const Op& op : program.ops) {
        Tensor& out = program.tensors[index(op.out)];
        if (!type_is_given(op) && out.dtype == DType::i32 && !needed_as_integer[index(op.out)])
            out.dtype = can_wrap(op.kind) ? DType::f32 : operand_type(program, op);
    }
}

} // namespace gemmery
