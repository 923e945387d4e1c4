#pragma once

#include <gemmery/builder.hpp>

#include <array>
#include <random>

namespace gemmery::test {

/// Draws a chain of operations whose values stay moderate, so that the reference's bound is tight.
class RandomProgram {
public:
    /// Extents go up to `largest`.
    RandomProgram(std::uint64_t seed, std::int64_t largest) : random_(seed), largest_(largest) {}

    Program draw() && {
        TensorId x = input(extent(), extent());
        const int steps = 1 + below(6);
        for (int step = 1; step <= steps; ++step) {
            x = next(x);
            if (step == steps || one_in(8))
                store(x);
            earlier_.push_back(x);
        }
        return std::move(builder_).build();
    }

private:
    int below(std::int64_t count) { return static_cast<int>(random_() % count); }
    bool one_in(int count) { return below(count) == 0; }
    std::int64_t extent() { return one_in(10) ? 1 : one_in(3) ? 16 << below(3) : 1 + below(largest_); }
    std::int64_t rows(TensorId id) const { return builder_[id].shape[row_axis].value; }
    std::int64_t columns(TensorId id) const { return builder_[id].shape[column_axis].value; }

    TensorId input(std::int64_t rows, std::int64_t columns, std::optional<DType> type = {}) {
        const Shape shape = batch_ > 1 && !one_in(4) ? Shape{batch_, rows, columns} : Shape{rows, columns};
        return builder_.input("in" + std::to_string(names_++), shape, type.value_or(type_));
    }

    void store(TensorId x) {
        builder_.output(x, "out" + std::to_string(names_++),
                        builder_[x].dtype == DType::f32 ? type_ : builder_[x].dtype);
    }

    TensorId next(TensorId x) {
        switch (below(10)) {
        case 0:
        case 1:
        case 2: return product(x);
        case 3:
        case 4: return binary(x);
        case 5: return builder_.unary(std::array{OpKind::relu, OpKind::gelu, OpKind::silu}[below(3)], x);
        case 6: return builder_.exp(builder_.sub(x, builder_.row_max(x)));
        case 7: return builder_.softmax(x);
        case 8: return one_in(2) ? builder_.row_sum(x) : builder_.div(x, builder_.add(builder_.relu(partner(x)), 1.0));
        default: return one_in(2) ? builder_.cast(x, type_) : one_in(2) ? quantised(x) : builder_.mul(x, 0.25);
        }
    }

    /// Rounded to 8 bits, and scaled back.
    TensorId quantised(TensorId x) {
        return builder_.mul(builder_.cast(builder_.mul(x, 16), one_in(2) ? DType::f8 : DType::i8), 0.0625);
    }

    TensorId product(TensorId x) {
        if (one_in(12))
            return builder_.gemm(x, x, {.b = true});
        const Transposes transposes{one_in(6), one_in(3)};
        const std::int64_t free = extent();
        const bool computed = builder_[x].kind == Tensor::Kind::intermediate && builder_[x].dtype == DType::f32;
        const DType type = computed && one_in(4) ? std::array{DType::f8, DType::bf8, DType::i8}[below(3)] : type_;
        if (one_in(6)) {
            const std::int64_t depth = transposes.b ? columns(x) : rows(x);
            return builder_.gemm(transposes.a ? input(depth, free, type) : input(free, depth, type), x, transposes);
        }
        const std::int64_t depth = transposes.a ? rows(x) : columns(x);
        return builder_.gemm(x, transposes.b ? input(free, depth, type) : input(depth, free, type), transposes);
    }

    TensorId binary(TensorId x) {
        const OpKind kind = std::array{OpKind::add, OpKind::sub, OpKind::mul, OpKind::max}[below(4)];
        return builder_.binary(kind, x, partner(x));
    }

    /// An earlier result of the same shape, or an input that broadcasts to it.
    TensorId partner(TensorId x) {
        for (const TensorId other : earlier_)
            if (rows(other) == rows(x) && columns(other) == columns(x) && one_in(2))
                return other;
        const bool one_row = one_in(3);
        return input(one_row ? 1 : rows(x), one_in(4) ? 1 : columns(x));
    }

    std::mt19937_64 random_;
    std::int64_t largest_;
    std::int64_t batch_ = one_in(4) ? 2 + below(2) : 1;
    DType type_ = std::array{DType::f16, DType::f16, DType::bf16, DType::f32}[below(4)];
    ProgramBuilder builder_{"drawn"};
    std::vector<TensorId> earlier_;
    int names_ = 0;
};

} // namespace gemmery::test
