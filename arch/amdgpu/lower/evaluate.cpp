#include "lower/evaluate.hpp"

#include "lower/elementwise.hpp"

#include <algorithm>

namespace gemmery::amdgpu {
namespace {

/// Computes each tensor when it is first needed, so that one which is scaled by zero is never read.
class Evaluator {
public:
    Evaluator(Context& context, const Strip& strip, std::span<const Held> held)
        : context_(context), emit_(context.emit), flow_(context.flow), strip_(strip), held_(held) {
        // Over the whole program, so that a value is fused in the same way wherever it is computed.
        for (const Op& op : flow_.program().ops)
            for (const TensorId operand : elementwise_operands(op))
                ++uses_[operand];
    }

    Values value(TensorId id) {
        if (const auto found = known_.find(id); found != known_.end())
            return found->second;
        const Tensor& tensor = flow_[id];
        const Op* op = flow_.producer(id);
        Values values = op != nullptr        ? compute(*op)
                        : tensor.in_memory() ? load_strip(context_, id, strip_)
                                             : Values{register_type(tensor.dtype), {context_.scalar(id)}};
        if (tensor.kind == Tensor::Kind::intermediate && tensor.dtype != values.type)
            values = rounded(values, tensor.dtype);
        return known_[id] = values;
    }

private:
    template <typename Make> static Values generate(DType type, std::size_t count, Make make) {
        Values values{type, {}};
        values.items.reserve(count);
        for (int element = 0; element < static_cast<int>(count); ++element)
            values.items.push_back(make(element));
        return values;
    }

    Values value_as(TensorId id, DType type) {
        if (flow_[id].kind == Tensor::Kind::constant)
            return {type, {constant_in(emit_, type, flow_[id].value)}};
        return value(id).as(emit_, type);
    }

    Values rounded(const Values& values, DType type) {
        return generate(register_type(type), values.items.size(), [&](int element) {
            const Range bits = emit_.vgprs(registers_of(type));
            pack(emit_, bits, {&values[element], 1}, values.type, type);
            return widen(emit_, bits, type);
        });
    }

    const std::vector<Range>& held(TensorId id) const { return std::ranges::find(held_, id, &Held::tensor)->registers; }

    Values compute(const Op& op) {
        const DType type = flow_.program().compute_type(op);
        switch (op.kind) {
        case OpKind::gemm: return product(op, type);
        case OpKind::row_max:
        case OpKind::row_sum: return {type, {held(op.out)[0]}};
        case OpKind::softmax: return softmax(op);
        case OpKind::scale: return scaled(op, type);
        default: break;
        }
        const Values a = value_as(op.a, type);
        if (const Op* scale = op.kind == OpKind::add ? foldable_scale(op, a) : nullptr)
            return scaled(*scale, type, &a);
        const Values b = op.b ? value_as(*op.b, type) : Values{type, {0}};
        return generate(type, std::max(a.items.size(), b.items.size()),
                        [&](int element) { return apply(emit_, op.kind, type, a[element], b[element]); });
    }

    Values product(const Op& op, DType type) {
        const std::vector<Range>& fragments = held(op.out);
        const int slots = strip_.layout.slots();
        const int words = registers_of(type);
        return generate(type, strip_.elements(), [&](int element) {
            return Source(emit_.in_vgprs(fragments[element / slots].slice(element % slots * words, words)));
        });
    }

    Values softmax(const Op& op) {
        const Range largest_and_factor = held(op.out)[0];
        const Values scores = value_as(op.a, DType::f32);
        return generate(DType::f32, scores.items.size(), [&](int element) {
            const Source lowered = apply(emit_, OpKind::sub, DType::f32, scores[element], largest_and_factor[0]);
            return apply(emit_, OpKind::mul, DType::f32, apply(emit_, OpKind::exp, DType::f32, lowered),
                         largest_and_factor[1]);
        });
    }

    /// The scale whose result only this sum uses, if it can be added in place of the other term.
    const Op* foldable_scale(const Op& sum, const Values& other) {
        const Op* scale = flow_.producer(*sum.b);
        const Op* first = flow_.producer(sum.a);
        const bool foldable = scale != nullptr && scale->kind == OpKind::scale && uses_[*sum.b] == 1 &&
                              flow_[*sum.b].dtype == other.type && first != nullptr &&
                              (first->kind == OpKind::mul || first->kind == OpKind::scale) && uses_[sum.a] == 1 &&
                              std::ssize(other.items) == strip_.elements();
        return foldable ? scale : nullptr;
    }

    /// a times the scalar b, added in place to `addend` if there is one. If b is zero, a is not computed.
    Values scaled(const Op& scale, DType type, const Values* addend = nullptr) {
        const Source factor = value_as(*scale.b, type)[0];
        const Condition vanishes = is_zero(emit_, factor, type);
        const Values result = addend != nullptr ? *addend : generate(type, strip_.elements(), [&](int) {
            return Source(emit_.vgprs(registers_of(type)));
        });
        const Label done = emit_.label("scaled");
        if (addend == nullptr && vanishes.known() != false) {
            const Label nonzero = emit_.label("nonzero");
            branch_if(emit_, !vanishes, nonzero);
            for (const Source& element : result.items)
                emit_.move(element.range, 0);
            emit_.branch(Code::jump, done);
            emit_.place(nonzero);
        } else {
            branch_if(emit_, vanishes, done);
        }
        if (vanishes.known() != true) {
            const std::map<TensorId, Values> known_outside = known_;
            const Values a = value_as(scale.a, type);
            for (int element = 0; element < strip_.elements(); ++element) {
                const Range into = result[element].range;
                if (addend == nullptr)
                    emit_.compute_into(into, code_of(OpKind::mul, type), a[element], factor);
                else if (type == DType::f32)
                    emit_.compute_into(into, Code::v_fma_f32, a[element], factor, into);
                else
                    emit_.compute_into(into, code_of(OpKind::add, type), into,
                                       apply(emit_, OpKind::mul, type, a[element], factor));
            }
            known_ = known_outside;
        }
        emit_.place(done);
        return result;
    }

    Context& context_;
    Emitter& emit_;
    const Dataflow& flow_;
    const Strip& strip_;
    std::span<const Held> held_;
    std::map<TensorId, Values> known_;
    std::map<TensorId, int> uses_;
};

} // namespace

Values evaluate(Context& context, TensorId root, const Strip& strip, std::span<const Held> held) {
    return Evaluator(context, strip, held).value(root);
}

} // namespace gemmery::amdgpu
