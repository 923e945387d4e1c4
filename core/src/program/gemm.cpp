#include <gemmery/core/gemm.hpp>

#include <gemmery/builder.hpp>

#include <cmath>
#include <limits>
#include <numeric>

namespace gemmery {
namespace {

constexpr std::int64_t largest_size = std::numeric_limits<std::int32_t>::max();

Size extent(std::string name, std::string_view flag, std::int64_t value, std::int64_t least = 1) {
    if (value < least || value > largest_size)
        throw bad_input("{} must be from {} to {}, not {}", flag, least, largest_size, value);
    return {value, std::move(name)};
}

/// The names of a matrix and of its strides.
struct Names {
    const char* tensor;
    const char* leading_stride;
    const char* batch_stride;
};

class GemmWriter {
public:
    explicit GemmWriter(const GemmProblem& problem)
        : problem_(problem), compute_(problem.compute_type()),
          scale_type_(is_integer(compute_) ? DType::f32 : compute_), m_(extent("M", "-m", problem.m)),
          n_(extent("N", "-n", problem.n)), k_(extent("K", "-k", problem.k, 0)),
          batch_(extent("batch", "--batch_count", problem.batch)) {}

    Program write() && {
        TensorId x = scaled(product());
        x = apply(OpKind::scale, x, scalar("alpha", problem_.alpha));
        x = apply(OpKind::add, x, scaled_c());
        if (problem_.bias)
            x = apply(OpKind::add, x, vector("bias", problem_.bias_type.value_or(default_bias_type()), m_, {}));
        x = activated(x);
        if (problem_.scale_d)
            x = apply(OpKind::mul, x, vector("scaleD", scale_type_, {}, {}));
        builder_.output(x, matrix({"D", "ldd", "stride_d"}, problem_.d, m_, n_, false));
        return std::move(builder_).build();
    }

private:
    TensorId product() {
        Op op{.a = builder_.input(matrix({"A", "lda", "stride_a"}, problem_.a, m_, k_, problem_.transpose_a)),
              .b = builder_.input(matrix({"B", "ldb", "stride_b"}, problem_.b, k_, n_, problem_.transpose_b))};
        const Size blocks{(k_.value + scale_block - 1) / scale_block, "scale_k"};
        if (problem_.scale_a == Scaling::block)
            op.block_scales_a = block_scales("scaleA", "stride_scale_a", problem_.a, m_, blocks, problem_.transpose_a);
        if (problem_.scale_b == Scaling::block)
            op.block_scales_b = block_scales("scaleB", "stride_scale_b", problem_.b, blocks, n_, problem_.transpose_b);
        return builder_.apply(op);
    }

    TensorId scaled(TensorId x) {
        const auto scale_by = [&](const char* name, Scaling scaling, const Size& rows, const Size& columns) {
            if (scaling == Scaling::scalar)
                x = apply(OpKind::mul, x, vector(name, scale_type_, {}, {}));
            else if (scaling == Scaling::vector)
                x = apply(OpKind::mul, x, vector(name, scale_type_, rows, columns));
        };
        scale_by("scaleA", problem_.scale_a, m_, {});
        scale_by("scaleB", problem_.scale_b, {}, n_);
        return problem_.alpha_vector ? apply(OpKind::mul, x, vector("scaleAlpha_vector", compute_, m_, {})) : x;
    }

    TensorId scaled_c() {
        const TensorId c = builder_.input(matrix({"C", "ldc", "stride_c"}, problem_.c, m_, n_, false));
        const TensorId x = apply(OpKind::scale, c, scalar("beta", problem_.beta));
        return problem_.scale_c ? apply(OpKind::mul, x, vector("scaleC", scale_type_, {}, {})) : x;
    }

    TensorId activated(TensorId x) {
        switch (problem_.activation) {
        case Activation::none: return x;
        case Activation::relu: return apply(OpKind::relu, x);
        case Activation::gelu: return apply(OpKind::gelu, x);
        case Activation::silu: return apply(OpKind::silu, x);
        case Activation::clamp: break;
        }
        const double infinity = is_integer(compute_) ? largest_size : std::numeric_limits<double>::infinity();
        x = apply(OpKind::max, x, scalar("activation_arg1", problem_.activation_arg1.value_or(0)));
        return apply(OpKind::min, x, scalar("activation_arg2", problem_.activation_arg2.value_or(infinity)));
    }

    /// hipBLASLt's choice. Where that would be a D of 8 bits, which it refuses as a bias, it is widened.
    DType default_bias_type() const {
        const DType d = problem_.d.type;
        if (is_integer(compute_))
            return DType::i32;
        const auto is_narrow_float = [](DType type) { return bits_of(type) <= 8 && !is_integer(type); };
        if (d == DType::f32 && is_narrow_float(problem_.a.type) && is_narrow_float(problem_.b.type))
            return DType::bf16;
        return bits_of(d) > 8 ? d : is_integer(d) ? DType::f32 : DType::f16;
    }

    /// Scales are packed, and transposed like their matrix. One that is repeated across the batch
    /// repeats its scales too.
    TensorId block_scales(const char* name, const char* batch_stride, const GemmMatrix& scaled, const Size& rows,
                          const Size& columns, bool transposed) {
        GemmMatrix scales{.type = DType::e8m0};
        if (scaled.batch_stride == 0)
            scales.batch_stride = 0;
        const Size& contiguous = transposed ? columns : rows;
        return builder_.input(matrix({name, contiguous.name.c_str(), batch_stride}, scales, rows, columns, transposed));
    }

    Tensor matrix(Names names, const GemmMatrix& given, const Size& rows, const Size& columns, bool transposed) const {
        const std::int64_t line = (transposed ? columns : rows).value;
        const std::int64_t lines = (transposed ? rows : columns).value;
        const std::int64_t granule = 8 / std::gcd(8, bits_of(given.type));
        const Size leading{given.leading_stride.value_or((line + granule - 1) / granule * granule),
                           names.leading_stride};
        if (leading.value < line)
            throw bad_input("--{} must be at least {}, not {}", leading.name, line, leading.value);
        std::int64_t packed = 0;
        if (__builtin_mul_overflow(leading.value, lines, &packed))
            throw bad_input("--{} {} is too large", leading.name, leading.value);
        const Size batch_stride{given.batch_stride.value_or(packed), names.batch_stride};
        if (batch_stride.value < 0)
            throw bad_input("--{} must be at least 0, not {}", batch_stride.name, batch_stride.value);
        return {.name = names.tensor,
                .dtype = given.type,
                .rank = batch_.value == 1 ? 2 : 3,
                .shape = {batch_, rows, columns},
                .strides = {batch_stride, transposed ? leading : Size{1}, transposed ? Size{1} : leading}};
    }

    TensorId vector(const char* name, DType type, const Size& rows, const Size& columns) {
        const bool is_column = columns.is_fixed(1);
        return builder_.input({.name = name,
                               .dtype = type,
                               .shape = {Size{1}, rows, columns},
                               .strides = {Size{0}, Size{is_column ? 1 : 0}, Size{is_column ? 0 : 1}}});
    }

    TensorId scalar(const char* name, double value) {
        const double held = decode(compute_, encode(compute_, value));
        if (is_integer(compute_) ? held != value : std::isinf(held) && !std::isinf(value))
            throw bad_input("--{} {} is not a value of the compute type, {}{}", name, value, name_of(compute_),
                            is_integer(compute_) ? "; use --compute_type f32_r" : "");
        return builder_.scalar(name, compute_, value, Place{});
    }

    TensorId apply(OpKind kind, TensorId a, std::optional<TensorId> b = {}) {
        return builder_.apply({.kind = kind, .a = a, .b = b});
    }

    const GemmProblem& problem_;
    DType compute_;
    DType scale_type_; ///< of scaleA to scaleD, which are fractions even for integer inputs
    Size m_, n_, k_, batch_;
    ProgramBuilder builder_{"gemm", Place{}};
};

DType as_fnuz(DType type) { return type == DType::f8 ? DType::f8_fnuz : type == DType::bf8 ? DType::bf8_fnuz : type; }

} // namespace

DType GemmProblem::compute_type() const {
    if (a.type == DType::f64 || b.type == DType::f64)
        return DType::f64;
    if (!is_integer(a.type) || !is_integer(b.type))
        return DType::f32;
    return compute.value_or(is_integer(d.type) || d.type == DType::f64 ? DType::i32 : DType::f32);
}

Program make_program(const GemmProblem& problem, bool fnuz_fp8) {
    Program program = GemmWriter(problem).write();
    if (fnuz_fp8)
        for (Tensor& tensor : program.tensors)
            tensor.dtype = as_fnuz(tensor.dtype);
    return program;
}

Program make_program(const GemmProblem& problem, const Target& target) {
    return make_program(problem, target.capabilities().fnuz_fp8);
}

} // namespace gemmery
