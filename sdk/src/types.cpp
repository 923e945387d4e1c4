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
    // A value with several uses stays i32 if one needs that, and otherwise takes the widest float.
    std::vector<DType> wanted(program.tensors.size(), DType::f32);
    for (const Op& op : std::views::reverse(program.ops)) {
        DType type = operand_type(program, op);
        if (type == DType::i32 && op.kind != OpKind::gemm)
            type = type_is_given(op) ? arithmetic_type(program[op.out].dtype) : wanted[index(op.out)];
        for (const TensorId operand : {op.a, op.b.value_or(op.a)})
            if (DType& so_far = wanted[index(operand)]; so_far != DType::i32 && type != DType::f32)
                so_far = type;
    }
    for (const Op& op : program.ops)
        if (Tensor& out = program.tensors[index(op.out)]; !type_is_given(op) && out.dtype == DType::i32) {
            const DType natural = operand_type(program, op);
            out.dtype = natural == DType::i32 && can_wrap(op.kind) ? wanted[index(op.out)] : natural;
        }
}

} // namespace gemmery
