#include <gemmery/core/gemm.hpp>

#include "program/flag_error.hpp"

#include <gemmery/text.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <tuple>
#include <utility>

namespace gemmery {
namespace {

using Word = std::string_view;

/// The flags so far. Types are settled last, since `--precision` yields to `--a_type` in any order.
struct Draft : GemmProblem {
    DType precision = DType::f16;
    std::array<std::optional<DType>, 4> types;
    std::optional<DType> scale_type;
    std::array<std::optional<DType>, 2> compute_inputs;
    bool any_stride = false;
};

std::int64_t integer(Word word) {
    if (const auto value = parse_number<std::int64_t>(word))
        return *value;
    throw bad_input("'{}' is not a whole number that fits in 64 bits", word);
}

double real(Word word) {
    if (const auto value = parse_number<double>(word.substr(word.starts_with('+') ? 1 : 0));
        value && !std::isnan(*value))
        return *value;
    throw bad_input("'{}' is not a number", word);
}

std::size_t choice(Word word, std::initializer_list<Word> words) {
    const auto* found = std::ranges::find_if(words, [&](Word known) { return equal_ignoring_case(word, known); });
    if (found == words.end())
        throw bad_input("'{}' is not supported; use one of {}", word, fmt::join(words, ", "));
    return found - words.begin();
}

/// C, the conjugate transpose, is T for real matrices.
bool transposed(Word word) { return choice(word, {"N", "T", "C"}) != 0; }

Scaling scaling(Word word) {
    constexpr std::array kinds{Scaling::none,  Scaling::scalar, Scaling::vector,
                               Scaling::block, Scaling::scalar, Scaling::vector};
    return kinds[choice(word, {"0", "1", "2", "3", "s", "v"})];
}

Activation activation(Word word) {
    constexpr std::array kinds{Activation::none, Activation::relu, Activation::gelu,
                               Activation::silu, Activation::silu, Activation::clamp};
    return kinds[choice(word, {"none", "relu", "gelu", "swish", "silu", "clamp"})];
}

DType compute_type(Word word) {
    constexpr std::array types{DType::f32, DType::f64, DType::i32};
    return types[choice(word, {"f32_r", "f64_r", "i32_r", "f32", "f64", "i32", "s", "d", "i"}) % types.size()];
}

bool switched_on(Word word) { return choice(word, {"0", "1"}) != 0; }

template <int Value> void require(Draft& /*draft*/, Word word) {
    if (real(word) != Value)
        throw bad_input("only {} is supported, not {}", Value, word);
}

void refuse(Draft& /*draft*/, Word /*word*/) { throw bad_input("it would change the result, and is not supported"); }

struct Flag {
    Word name;
    Word value = {}; ///< what it takes; empty for a switch
    void (*apply)(Draft&, Word) = nullptr;
    Word help = {}; ///< empty if a neighbour's help covers it, or it is only there for logs

    /// A value in brackets may be left out, and is then 1. Logs and older clients have these as switches.
    bool value_is_optional() const { return value.starts_with('['); }
};

// clang-format off
constexpr auto flags = std::to_array<Flag>({
    {"-m", "M", [](Draft& p, Word w) { p.m = integer(w); }, "Rows of D; likewise -n and -k (128)"},
    {"-n", "N", [](Draft& p, Word w) { p.n = integer(w); }},
    {"-k", "K", [](Draft& p, Word w) { p.k = integer(w); }},
    {"--sizem", "M", [](Draft& p, Word w) { p.m = integer(w); }},
    {"--sizen", "N", [](Draft& p, Word w) { p.n = integer(w); }},
    {"--sizek", "K", [](Draft& p, Word w) { p.k = integer(w); }},
    {"--transA", "N|T", [](Draft& p, Word w) { p.transpose_a = transposed(w); }, "Likewise --transB (N)"},
    {"--transB", "N|T", [](Draft& p, Word w) { p.transpose_b = transposed(w); }},
    {"--lda", "N", [](Draft& p, Word w) { p.a.leading_stride = integer(w); }, "Likewise --ldb, --ldc and --ldd (at least packed)"},
    {"--ldb", "N", [](Draft& p, Word w) { p.b.leading_stride = integer(w); }},
    {"--ldc", "N", [](Draft& p, Word w) { p.c.leading_stride = integer(w); }},
    {"--ldd", "N", [](Draft& p, Word w) { p.d.leading_stride = integer(w); }},
    {"--batch_count", "N", [](Draft& p, Word w) { p.batch = integer(w); }, "(1)"},
    {"--batch", "N", [](Draft& p, Word w) { p.batch = integer(w); }},
    {"--stride_a", "N", [](Draft& p, Word w) { p.a.batch_stride = integer(w); }, "Likewise _b, _c and _d (at least packed)"},
    {"--stride_b", "N", [](Draft& p, Word w) { p.b.batch_stride = integer(w); }},
    {"--stride_c", "N", [](Draft& p, Word w) { p.c.batch_stride = integer(w); }},
    {"--stride_d", "N", [](Draft& p, Word w) { p.d.batch_stride = integer(w); }},
    {"--any_stride", "", [](Draft& p, Word) { p.any_stride = true; }, "Keep smaller batch strides; 0 repeats an input"},
    {"--alpha", "X", [](Draft& p, Word w) { p.alpha = real(w); }, "With 0, A and B are never read (1)"},
    {"--beta", "X", [](Draft& p, Word w) { p.beta = real(w); }, "With 0, C is never read (0)"},
    {"--precision", "TYPE", [](Draft& p, Word w) { p.precision = parse_dtype(w); }, "Or -r, --dtype: f16 bf16 f32 f64 f8 bf8 f6 bf6 f4 i8 i32 (f16)"},
    {"-r", "TYPE", [](Draft& p, Word w) { p.precision = parse_dtype(w); }},
    {"--dtype", "TYPE", [](Draft& p, Word w) { p.precision = parse_dtype(w); }},
    {"--a_type", "TYPE", [](Draft& p, Word w) { p.types[0] = parse_dtype(w); }, "Likewise --b_type, --c_type and --d_type"},
    {"--b_type", "TYPE", [](Draft& p, Word w) { p.types[1] = parse_dtype(w); }},
    {"--c_type", "TYPE", [](Draft& p, Word w) { p.types[2] = parse_dtype(w); }},
    {"--d_type", "TYPE", [](Draft& p, Word w) { p.types[3] = parse_dtype(w); }},
    {"--compute_type", "TYPE", [](Draft& p, Word w) { p.compute = compute_type(w); }, "Of alpha and beta: f32, f64 for f64, or i32 for integers (i32 if D is one too)"},
    {"--scale_type", "TYPE", [](Draft& p, Word w) { p.scale_type = compute_type(w); }},
    {"--compute_input_typeA", "TYPE", [](Draft& p, Word w) { p.compute_inputs[0] = parse_dtype(w); }},
    {"--compute_input_typeB", "TYPE", [](Draft& p, Word w) { p.compute_inputs[1] = parse_dtype(w); }},
    {"--bias_vector", "", [](Draft& p, Word) { p.bias = true; }, "Add a bias of M entries"},
    {"--bias_type", "TYPE", [](Draft& p, Word w) { p.bias_type = equal_ignoring_case(w, "default") ? std::nullopt : std::optional(parse_dtype(w)); }, "(normally that of D)"},
    {"--bias_source", "d", [](Draft&, Word w) { choice(w, {"d"}); }},
    {"--activation_type", "NAME", [](Draft& p, Word w) { p.activation = activation(w); }, "none, relu, gelu, swish or clamp (none)"},
    {"--activation_arg1", "X", [](Draft& p, Word w) { p.activation_arg1 = real(w); }, "With --activation_arg2, the bounds of clamp (0 and inf)"},
    {"--activation_arg2", "X", [](Draft& p, Word w) { p.activation_arg2 = real(w); }},
    {"--scaleA", "[MODE]", [](Draft& p, Word w) { p.scale_a = scaling(w); }, "0 none, 1 or s scalar, 2 or v vector, 3 MX; likewise --scaleB (0)"},
    {"--scaleB", "[MODE]", [](Draft& p, Word w) { p.scale_b = scaling(w); }},
    {"--scaleC", "[0|1]", [](Draft& p, Word w) { p.scale_c = switched_on(w); }, "Scale C by a scalar in memory; likewise --scaleD"},
    {"--scaleD", "[0|1]", [](Draft& p, Word w) { p.scale_d = switched_on(w); }},
    {"--scaleAlpha_vector", "", [](Draft& p, Word) { p.alpha_vector = true; }, "Scale each row of the product"},

    {"--alphai", "0", require<0>}, {"--betai", "0", require<0>},
    {"--batch_mode", "0", require<0>}, {"--bias_stride", "0", require<0>}, {"--int4_encoding", "0", require<0>},
    {"--scaleABlockRowSize", "32", require<32>}, {"--scaleABlockColSize", "1", require<1>},
    {"--scaleBBlockRowSize", "1", require<1>}, {"--scaleBBlockColSize", "32", require<32>},
    {"--swizzleA", "", refuse}, {"--swizzleB", "", refuse}, {"--gradient", "", refuse}, {"--use_e", "", refuse},
    {"--amaxD", "", refuse}, {"--amaxScaleA", "", refuse}, {"--amaxScaleB", "", refuse}, {"--grouped_gemm", "", refuse},

    // Only about how hipblaslt-bench runs.
    {"--api_method", "X"}, {"--algo_method", "X"}, {"--solution_index", "X"}, {"--requested_solution", "X"},
    {"--rotating", "X"}, {"--iters", "X"}, {"-i", "X"}, {"--cold_iters", "X"}, {"-j", "X"}, {"--initialization", "X"},
    {"--workspace", "X"}, {"--splitk", "X"}, {"--wgm", "X"}, {"--skip_slow_solution_ratio", "X"},
    {"--function", "X"}, {"-f", "X"}, {"--lde", "X"}, {"--stride_e", "X"}, {"--aux_type", "X"},
    {"--device", "X"}, {"--function_filter", "X"}, {"--sm_count_target", "X"}, {"--streamk_tile_scheduling", "X"},
    {"--hybrid_assignment_policy", "X"}, {"--uniform_summation_order", "X"},
    {"--adaptive"}, {"--adaptive_warmup_time", "X"}, {"--adaptive_sample_time", "X"}, {"--adaptive_measure_time", "X"},
    {"--adaptive_max_measure_time", "X"}, {"--adaptive_min_iters", "X"}, {"--adaptive_max_iters", "X"},
    {"--adaptive_noise_threshold", "X"}, {"--adaptive_stability_threshold", "X"}, {"--adaptive_stability_window", "X"},
    {"--adaptive_stability_interval", "X"},
    {"--HMM"}, {"--ulp"}, {"--dump_matrix"}, {"--verify"}, {"-v"}, {"--flush"}, {"--use_gpu_timer"}, {"--print_kernel_info"},
    {"--c_equal_d"}, {"--use_user_args"}, {"--log_function_name"},
});
// clang-format on

const Flag& find_flag(Word name) {
    const auto* flag = std::ranges::find(flags, name, &Flag::name);
    if (flag != flags.end())
        return *flag;
    if (!name.starts_with('-'))
        throw bad_input("unexpected word '{}'", name);
    std::array<Word, flags.size()> names;
    std::ranges::transform(flags, names.begin(), &Flag::name);
    const auto near = nearest(name, names);
    throw Error(Status::bad_input, {{.message = fmt::format("unknown flag {}{}", name,
                                                            near ? fmt::format("; did you mean {}?", *near) : ""),
                                     .rule = std::string(name)}});
}

void settle_types(Draft& draft) {
    const std::array matrices{&draft.a, &draft.b, &draft.c, &draft.d};
    for (std::size_t i = 0; i < matrices.size(); ++i)
        matrices[i]->type = draft.types[i].value_or(draft.precision);
    for (std::size_t i = 0; i < draft.compute_inputs.size(); ++i)
        if (const DType stored = matrices[i]->type; draft.compute_inputs[i].value_or(stored) != stored)
            throw flag_error(fmt::format("--compute_input_type{}", "AB"[i]),
                             fmt::format("only the matrix's own type, {}_r, is supported", name_of(stored)));
}

/// hipBLASLt gives alpha and beta the compute type, so --scale_type counts only in its absence.
void settle_compute_type(Draft& draft) {
    const std::optional<DType> given = std::exchange(draft.compute, {});
    const DType usual = draft.compute_type();
    const bool integers = is_integer(draft.a.type) && is_integer(draft.b.type);
    for (const auto& [flag, type] : {std::pair("--compute_type", given), {"--scale_type", draft.scale_type}})
        if (type && (integers ? type == DType::f64 : type != usual))
            throw flag_error(flag, fmt::format("{} inputs need {}_r, not {}_r", name_of(draft.a.type),
                                               integers ? "i32_r or f32" : name_of(usual), name_of(*type)));
    if (const DType chosen = given.value_or(draft.scale_type.value_or(usual)); chosen != usual)
        draft.compute = chosen;
}

/// Drops the strides that are too small for the matrix as it is stored, which leaves them packed.
void pack_small_strides(GemmMatrix& matrix, std::int64_t rows, std::int64_t columns, bool any_stride) {
    if (matrix.leading_stride < rows)
        matrix.leading_stride.reset();
    std::int64_t least = 0;
    if (!any_stride &&
        (__builtin_mul_overflow(matrix.leading_stride.value_or(rows), columns, &least) || matrix.batch_stride <= least))
        matrix.batch_stride.reset();
}

GemmProblem settle(Draft draft) {
    settle_types(draft);
    settle_compute_type(draft);
    const auto [m, n, k] = std::tie(draft.m, draft.n, draft.k);
    pack_small_strides(draft.a, draft.transpose_a ? k : m, draft.transpose_a ? m : k, draft.any_stride);
    pack_small_strides(draft.b, draft.transpose_b ? n : k, draft.transpose_b ? k : n, draft.any_stride);
    pack_small_strides(draft.c, m, n, draft.any_stride);
    pack_small_strides(draft.d, m, n, draft.any_stride);
    const double swish_slope = draft.activation_arg1.value_or(1);
    if (draft.activation == Activation::silu && swish_slope != 0 && swish_slope != 1)
        throw flag_error("--activation_arg1", "swish is supported only as SiLU, with a slope of 1");
    return static_cast<GemmProblem&&>(draft);
}

} // namespace

GemmProblem parse_gemm(std::span<const std::string_view> words) {
    Draft draft;
    for (auto word = words.begin(); word != words.end(); ++word) {
        const std::size_t equals = word->find('=');
        const Flag& flag = find_flag(word->substr(0, equals));
        Word value;
        if (equals != Word::npos && flag.value.empty())
            throw flag_error(flag.name, "it takes no value");
        if (equals != Word::npos)
            value = word->substr(equals + 1);
        else if (flag.value_is_optional() && (word + 1 == words.end() || word[1].starts_with('-')))
            value = "1";
        else if (!flag.value.empty() && (word + 1 == words.end() || word[1].starts_with("--")))
            throw flag_error(flag.name, "it needs a value");
        else if (!flag.value.empty())
            value = *++word;
        try {
            if (flag.apply != nullptr)
                flag.apply(draft, value);
        } catch (const Error& error) {
            throw flag_error(flag.name, error.what());
        }
    }
    return settle(draft);
}

GemmProblem parse_gemm(std::string_view words) { return parse_gemm(split(words, " \t\r\n")); }

std::string gemm_flags_help() {
    std::string text;
    for (const Flag& flag : flags)
        if (!flag.help.empty())
            text += fmt::format("  {:<28}{}\n", fmt::format("{} {}", flag.name, flag.value), flag.help);
    return text;
}

} // namespace gemmery
