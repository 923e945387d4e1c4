// What kernels may spend, in instructions and by the estimate.

#include "amdgpu/support/jobs.hpp"
#include "amdgpu/support/layers.hpp"

#include <gemmery/core/report.hpp>
#include <gemmery/core/run.hpp>

#include <algorithm>
#include <map>
#include <set>

namespace gemmery::test {
namespace {

using amdgpu::Unit;

/// This target's value, if it has one.
std::optional<double> budget(const std::map<std::string_view, double>& by_target) {
    const auto found = by_target.find(target().name());
    return found == by_target.end() ? std::nullopt : std::optional(found->second);
}

double named(std::span<const Quantity> quantities, std::string_view name) {
    const auto found = std::ranges::find(quantities, name, &Quantity::name);
    REQUIRE(found != quantities.end());
    return found->value;
}

struct Measured {
    explicit Measured(const Program& program, const NamedArrays& tables = {})
        : compiled(compile(target(), program)), time(estimate(target(), program, compiled, 0, tables)) {}

    double cycles() const { return static_cast<double>(time.cycles); }
    const KernelEstimate& longest() const {
        return *std::ranges::max_element(time.kernels, {}, &KernelEstimate::cycles);
    }
    double figure(std::string_view name) const { return named(longest().figures, name); }

    /// The cycles, as a multiple of what the launches and moving each tensor once would take.
    double over_memory_time() const {
        return cycles() / (named(longest().bounds, "launch") * static_cast<double>(time.kernels.size()) +
                           named(longest().bounds, "memory bandwidth"));
    }

    double instructions_per_mflop() const {
        const Value plan = compiled.plan->describe();
        const double waves = figure("workgroups") * compiled.launches[0].block[0] / gpu_chip().wave_size;
        return figure("instructions of a wave") * waves / plan["estimate"]["flop"].number() * 1e6;
    }

    /// In the first kernel's blocks from the label `from` on, up to `to`.
    std::vector<Instruction> instructions(std::string_view from = "", std::string_view to = "no label") const {
        const std::vector<Block>& blocks = compiled.module.kernels[0].blocks;
        const auto labelled = [&](std::string_view start) {
            return std::ranges::find_if(blocks, [&](const Block& block) { return block.label.starts_with(start); });
        };
        std::vector<Instruction> all;
        for (const Block& block : std::ranges::subrange(labelled(from), labelled(to)))
            all.insert(all.end(), block.instructions.begin(), block.instructions.end());
        return all;
    }
    std::vector<Instruction> main_loop() const { return instructions("main_loop", "main_loop_end"); }

    Compiled compiled;
    Estimate time;
};

const amdgpu::OpcodeInfo& info_of(const Instruction& instruction) { return gpu_chip().isa().info(instruction.opcode); }

double count(std::span<const Instruction> instructions, std::string_view mnemonic) {
    return static_cast<double>(std::ranges::count_if(
        instructions, [&](const Instruction& each) { return info_of(each).mnemonic.starts_with(mnemonic); }));
}

constexpr std::string_view large_gemm = "-m 8192 -n 8192 -k 8192 --transA T";

} // namespace

TEST_SUITE_BEGIN("gpu");

TEST_CASE("little is spent around a GEMM's main loop") {
    const Measured any_strides(gemm_program(large_gemm));
    if (const auto most = budget({{"gfx950", 1050}, {"gfx1100", 980}, {"gfx1201", 1070}, {"gfx1250", 2190}}))
        CHECK(any_strides.figure("outside the main loop") <= *most);
    CHECK(std::ranges::none_of(any_strides.longest().conflicts, &BankConflict::in_main_loop));
    CHECK(any_strides.figure("% use of cache lines") > 95);
    CHECK(Measured(linear({})).figure("before the first load") <= 100);
}

TEST_CASE("a WMMA's sources start in different banks") {
    if (!budget({{"gfx1100", 0}, {"gfx1201", 0}}))
        return;
    for (const Program& program : {gemm_program(large_gemm), int4_linear({})}) {
        const std::vector<Instruction> loop = Measured(program).main_loop();
        REQUIRE(count(loop, "v_wmma") > 0);
        for (const Instruction& each : loop)
            if (info_of(each).unit == Unit::matrix) {
                const auto bank = [&](Role role) { return each.find(role)->range().first % 4; };
                CHECK(std::set{bank(amdgpu::role::src0), bank(amdgpu::role::src1), bank(amdgpu::role::src2)}.size() ==
                      3);
            }
    }
}

TEST_CASE("gfx1250 uses tensor loads and its widest products, and seldom switches banks") {
    if (target().name() != "gfx1250")
        return;
    const std::vector<Instruction> loop = Measured(gemm_program(large_gemm)).main_loop();
    CHECK(count(loop, "tensor_load") > 0);
    CHECK(count(loop, "s_set_vgpr_msb") <= 0.3 * count(loop, "v_wmma"));
    const auto narrow = [](std::string_view type) {
        return Measured(gemm_program(fmt::format("{0} --a_type {1} --b_type {1}", large_gemm, type))).main_loop();
    };
    CHECK(count(narrow("f8"), "v_wmma_f32_16x16x128") > 0);
    CHECK(count(narrow("f4"), "v_wmma_scale_f32_32x16x128_f4") > 0);
}

TEST_CASE("fusion costs nothing") {
    const Measured swiglu(layer("y[t,n] = silu(sum[k](x[t,k] * w[0,n,k])) * sum[k](x[t,k] * w[1,n,k])",
                                "x:f16:T,4096 w:f16:2,4096,4096", "y:f16:T,4096", "T=4096"));
    CHECK(swiglu.time.kernels.size() == 1);
    CHECK(swiglu.cycles() <= 1.03 * Measured(linear({4096, 8192, 4096})).cycles());

    const auto perceptron = [](std::string_view compute, std::string_view inputs, std::string_view output) {
        return Measured(layer(compute, inputs, output, "T=4096")).cycles();
    };
    const std::string up = "h[t,f] = gelu(sum[k](x[t,k] * u[f,k]))\n";
    const std::string down = "y[t,n] = sum[f](h[t,f] * w[n,f])";
    CHECK(perceptron(up + down, "x:f16:T,4096 u:f16:16384,4096 w:f16:4096,16384", "y:f16:T,4096") <=
          1.001 * (perceptron(up, "x:f16:T,4096 u:f16:16384,4096", "h:f16:T,16384") +
                   perceptron(down, "h:f16:T,16384 w:f16:4096,16384", "y:f16:T,4096")));
}

TEST_CASE("layers with no product run at the speed of memory") {
    if (!budget({{"gfx950", 0}, {"gfx1100", 0}, {"gfx1201", 0}, {"gfx1250", 0}}))
        return;
    for (const Program& program :
         {layer("y[t,d] = x[t,d] * rsqrt(sum[k](x[t,k] * x[t,k]) / 4096 + 1e-5) * gain[d]",
                "x:bf16:T,4096 gain:bf16:4096", "y:bf16:T,4096", "T=4096"),
          layer("y[t,h,p,d] = x[t,h,p,d] * cos[pos[t],d] + (2*p - 1) * x[t,h,1-p,d] * sin[pos[t],d]",
                "x:bf16:T,32,2,64 cos:f32:4096,64 sin:f32:4096,64 pos:i32:T", "y:bf16:T,32,2,64", "T=4096"),
          layer("y[t,d] = table[token[t],d]", "table:bf16:32000,4096 token:i32:T", "y:bf16:T,4096", "T=4096"),
          layer("cache[slot[t]/16,slot[t]%16,h,d] = k[t,h,d]", "k:bf16:T,8,128 slot:i32:T", "cache:bf16:1024,16,8,128",
                "T=4096")}) {
        INFO(program.tensors[0].name, " ", program.tensors[1].name);
        const Measured measured(program);
        // RoPE reads x twice, and its arithmetic shows beside the fastest memories.
        const bool is_rope = program.tensors[1].name == "cos";
        const std::optional<double> most = is_rope ? budget({{"gfx950", 1.16}, {"gfx1250", 1.25}}) : std::nullopt;
        CHECK(measured.over_memory_time() <= most.value_or(1.15));
        for (const Instruction& each : measured.instructions())
            if (const std::string_view name = info_of(each).mnemonic; info_of(each).stores && !name.starts_with("ds_"))
                CHECK((name.ends_with("x4") || name.ends_with("b128")));
    }
}

TEST_CASE("quantised weights cost little more than dense ones") {
    const Measured int4(int4_linear({}));
    if (const auto most = budget({{"gfx950", 170}, {"gfx1100", 605}, {"gfx1201", 480}})) {
        CHECK(int4.instructions_per_mflop() <= *most);
        CHECK(int4.cycles() <= 1.15 * Measured(linear({})).cycles());
    }
    if (const auto most = budget({{"gfx950", 132}, {"gfx1201", 405}}))
        CHECK(Measured(block_scaled_linear({})).instructions_per_mflop() <= *most);
}

TEST_CASE("decode is one launch that reads its weights at the speed of memory") {
    if (!budget({{"gfx950", 0}, {"gfx1100", 0}, {"gfx1201", 0}}))
        return;
    for (const int tokens : {1, 7, 16}) {
        const Measured decode(linear({tokens, 14336, 4096}));
        CHECK(decode.time.kernels.size() == 1);
        CHECK(decode.over_memory_time() <= 1.1);
    }
}

TEST_CASE("balanced experts cost what a dense GEMM does, and empty ones next to nothing") {
    const Program experts = layer("y[end[e-1]+i,n] = sum[k](x[end[e-1]+i,k] * w[e,n,k]) where i < end[e] - end[e-1]",
                                  "x:f16:T,4096 w:f16:4,8192,4096 end:i32:4", "y:f16:T,8192", "T=8192");
    const auto cycles = [&](std::vector<double> ends) {
        return Measured(experts, {{"end", Array{{4}, std::move(ends)}}}).cycles();
    };
    const double dense = Measured(linear({})).cycles();
    CHECK(cycles({2048, 4096, 6144, 8192}) <= 1.1 * dense);
    CHECK(cycles({0, 0, 0, 0}) <= 0.05 * dense);
}

TEST_CASE("experts with scales use the same instruction as a linear layer") {
    const auto factor_bits = [](const Program& program) {
        const std::vector<Instruction> loop = Measured(program).main_loop();
        const auto found =
            std::ranges::find(loop, Unit::matrix, [](const Instruction& each) { return info_of(each).unit; });
        REQUIRE(found != loop.end());
        const auto& all = gpu_chip().matrix;
        const auto matrix = std::ranges::find(all, info_of(*found).mnemonic, &amdgpu::MatrixInstruction::mnemonic);
        REQUIRE(matrix != all.end());
        return bits_of(matrix->a);
    };
    for (const auto& [scales, block] : {std::pair("f32", 128), {"e8m0", 32}}) {
        const auto scaled = [&](std::string_view row, std::string_view expert) {
            return layer(
                fmt::format("y[t,n] = sum[k](x[{0},k] * sx[{0},k/{2}] * w[{1},n,k] * sw[{1},n,k/{2}])", row, expert,
                            block),
                fmt::format(
                    "x:f8:4096,4096 sx:{0}:4096,{1} w:f8:8,4096,4096 sw:{0}:8,4096,{1} token:i32:4096 expert:i32:32",
                    scales, 4096 / block),
                "y:bf16:4096,4096");
        };
        CHECK(factor_bits(scaled("token[t]", "expert[t/128]")) == factor_bits(scaled("t", "0")));
    }
}

TEST_CASE("the deepest tile that the planner chooses can also be set") {
    const Program program = block_scaled_linear({1, 7168, 16384});
    const Value chosen = plan(target(), program, {})->describe()["parameters"]["DepthU"];
    CHECK_NOTHROW(plan(target(), program, settings_from(fmt::format("DepthU={}", chosen.integer()))));
}

TEST_CASE("attention is tight, and pages cost little") {
    const Measured plain(prefill(4096, 64));
    if (const auto most = budget({{"gfx950", 245}, {"gfx1100", 995}, {"gfx1201", 770}, {"gfx1250", 500}}))
        CHECK(plain.instructions_per_mflop() <= *most);
    const Measured paged(
        prefill(4096, 64, "", "page[j/16],j%16,h", "k:bf16:256,16,{0},128 v:bf16:256,16,{0},128 page:i32:256"));
    CHECK(paged.cycles() <= 1.1 * plain.cycles());
}

TEST_CASE("a sum that is empty for the middle row still counts") {
    const Program program =
        layer("y[t,n] = sum[k](x[t,k] * w[n,k]) where k <= t - 2048", "x:f16:4096,4096 w:f16:64,4096", "y:f16:4096,64");
    CHECK(plan(target(), program, {})->describe()["estimate"]["flop"].number() ==
          doctest::Approx(2.0 * 64 * 2048 * 2049 / 2).epsilon(0.01));
}

TEST_CASE("work is not fused for free into a sum that is nearly always empty") {
    // Only row 0 has a term in the sum over i. Fused whole, its workgroup would run millions of instructions.
    const Program program = layer("p[t,i,j] = softmax[j](sum[d](q[t,i,d] * k[i,j,d]))\n"
                                  "a[t,i,n] = sum[j](p[t,i,j] * v[i,j,n])\n"
                                  "r[t,i] = min[n](a[t,i,n]) where t <= i\n"
                                  "s[t,m] = sum[i](r[t,i] * z[m,i]) where m <= t, m > t - 1\n"
                                  "y[t,o] = sum[m](s[t,m] * x[m,o])",
                                  "q:f16:98,1,4 k:f16:1,192,4 v:f16:1,192,4 z:f16:265,1 x:f16:265,1", "y:f32:98,1");
    const RunResult result = run(target(), program, {}, {.execution = {.max_instructions = 1'000'000}});
    CHECK(std::ranges::count(result.findings, "endless-loop", &Diagnostic::rule) == 0);
    CHECK(result.comparison.compared == 98);
}

TEST_CASE("a causal mask skips its tiles") {
    CHECK(Measured(prefill(4096, 64, "where j <= i")).cycles() <= 0.58 * Measured(prefill(4096, 64)).cycles());
}

TEST_SUITE_END();

} // namespace gemmery::test
