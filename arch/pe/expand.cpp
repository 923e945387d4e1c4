#include "chain.hpp"
#include "syntax.hpp"

#include <limits>
#include <utility>

namespace gemmery::pe {
namespace {

class Expander {
public:
    explicit Expander(Program& program) : program_(program) {}

    void add(const Op& op) {
        const bool no_depth =
            op.kind == OpKind::gemm && program_[op.a].shape[op.transpose_a ? row_axis : column_axis].value == 0;
        const bool by_zero =
            op.kind == OpKind::scale && program_[*op.b].kind == Tensor::Kind::constant && program_[*op.b].value == 0;
        if (no_depth || by_zero)
            emit(OpKind::cast, declare({.kind = Tensor::Kind::constant}), {}, op.out);
        else if (op.kind == OpKind::gemm)
            add_product(op);
        else if (op.kind == OpKind::softmax)
            add_softmax(op);
        else
            program_.ops.push_back(op);
    }

private:
    TensorId declare(Tensor tensor) {
        program_.tensors.push_back(std::move(tensor));
        return static_cast<TensorId>(program_.tensors.size() - 1);
    }

    TensorId temporary(TensorId like, DType dtype) {
        return declare({.name = program_[like].name, .dtype = dtype, .shape = program_[like].shape});
    }

    TensorId emit(OpKind kind, TensorId a, std::optional<TensorId> b, TensorId out) {
        program_.ops.push_back({.kind = kind, .a = a, .b = b, .out = out});
        return out;
    }

    TensorId rounded(TensorId id, DType dtype) {
        return program_[id].dtype == dtype ? id : emit(OpKind::cast, id, {}, temporary(id, dtype));
    }

    void add_product(Op op) {
        const auto [type_a, type_b] = program_.product_types(op);
        op.a = rounded(op.a, type_a);
        op.b = rounded(*op.b, type_b);
        program_.ops.push_back(op);
    }

    void add_softmax(const Op& op) {
        const DType dtype = program_.compute_type(op);
        const auto per_row = [&](OpKind kind, TensorId a) {
            const TensorId out = temporary(op.out, dtype);
            program_.tensors.back().shape[column_axis] = {};
            return emit(kind, a, {}, out);
        };
        const TensorId top = per_row(OpKind::row_max, op.a);
        const TensorId shifted = emit(OpKind::sub, op.a, top, temporary(op.out, dtype));
        const TensorId powers = emit(OpKind::exp, shifted, {}, temporary(op.out, dtype));
        emit(OpKind::div, powers, per_row(OpKind::row_sum, powers), op.out);
    }

    Program& program_;
};

ArgumentType argument_type(const Tensor& tensor) {
    if (tensor.in_memory())
        return ArgumentType::buffer;
    if (tensor.dtype == DType::f64)
        return ArgumentType::f64;
    return tensor.dtype == DType::i32 ? ArgumentType::i32 : ArgumentType::f32;
}

} // namespace

Program expand(Program program) {
    Expander expander(program);
    for (const Op& op : std::exchange(program.ops, {}))
        expander.add(op);
    return program;
}

Arguments::Arguments(const Program& program) : indices_(program.tensors.size()) {
    const auto add = [&](std::size_t id) {
        const Tensor& tensor = program.tensors[id];
        indices_[id] = static_cast<std::uint32_t>(list_.size());
        const ArgumentSlot* last = list_.empty() ? nullptr : &list_.back().slot;
        list_.push_back({next_slot(last, tensor.name, argument_type(tensor)), tensor.name});
    };
    for (std::size_t id = 0; id < program.tensors.size(); ++id) {
        const Tensor& tensor = program.tensors[id];
        if (tensor.kind != Tensor::Kind::scalar)
            continue;
        if (list_.size() == std::numeric_limits<ScalarSet>::digits)
            throw bad_input(tensor.place, "a PE kernel takes at most {} scalars", list_.size());
        zeros_ |= static_cast<ScalarSet>(tensor.value == 0) << list_.size();
        add(id);
    }
    for (std::size_t id = 0; id < program.tensors.size(); ++id)
        if (program.tensors[id].in_memory())
            add(id);
}

} // namespace gemmery::pe
