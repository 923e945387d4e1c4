#include "amdgpu/support/layers.hpp"
#include "verify.hpp"

#include <gemmery/builder.hpp>

#include <algorithm>
#include <cmath>
#include <set>

namespace gemmery::test {
namespace {

Array filled(std::int64_t rows, std::int64_t columns, double value) {
    return {{rows, columns}, std::vector<double>(rows * columns, value)};
}

std::vector<double> result_of(const std::string& flags, std::map<std::string, Array> inputs) {
    return check_gemm(flags, "", {.inputs = std::move(inputs), .keep = {"D"}}).tensors["D"].values;
}

/// The smallest tile of the chip's first f16 instruction, on one wave.
std::string one_fragment() {
    const amdgpu::MatrixInstruction& matrix = gpu_chip().matrix.front();
    return fmt::format("MatrixInstruction=16,16,{0},1,1,1,1,1,1 DepthU={0} GlobalSplitU=1", matrix.k);
}

} // namespace

TEST_SUITE_BEGIN("gpu");

TEST_CASE("every transpose is right in f16 and bf16, on random floats") {
    for (const char* type : {"f16", "bf16"})
        for (const char* transposes : {"N --transB N", "N --transB T", "T --transB N", "T --transB T"})
            check_gemm(fmt::format("-m 257 -n 129 -k 77 --alpha 0.5 --beta 2 -r {} --transA {}", type, transposes), "",
                       {});
    check_gemm("-m 1 -n 1 -k 1");
}

TEST_CASE("one kernel is right for every size and stride") {
    const Compiled compiled = compile(target(), gemm_program("-m 512 -n 512 -k 512"), settings_from("GlobalSplitU=1"));
    for (const char* flags : {"-m 1 -n 1 -k 1", "-m 3 -n 300 -k 129 --beta 1", "-m 131 -n 5 -k 256 --batch_count 2",
                              "-m 40 -n 40 -k 200 --lda 1073741824 --ldb 536870913"}) {
        CAPTURE(flags);
        check_right(gemm_program(flags), compiled, {.small_integers = true, .misaligned = true});
    }
}

TEST_CASE("an edge may cut a load after any element, whether or not the plan expects it") {
    for (const auto& [types, width] : {std::pair("--a_type i8 --b_type i8 -r i32", 16),
                                       {"--a_type i8 --b_type i8 -r i32", 2},
                                       {"-r f16", 8},
                                       {"-r f32", 4}})
        for (const char* transposes : {"--transA T", "--transB T"}) {
            const auto program = [&, types = types](int size) {
                return gemm_program(fmt::format("-m {0} -n {0} -k {0} --beta 1 {1} {2}", size, transposes, types));
            };
            const auto settings = settings_from(
                fmt::format("GlobalSplitU=1 GlobalReadVectorWidthA={0} GlobalReadVectorWidthB={0}", width));
            for (const int planned : {32, 33}) {
                const Compiled compiled = compile(target(), program(planned), settings);
                for (int size = 17; size < 16 + width; ++size) {
                    INFO(types, " ", transposes, ", loads of ", width, ", planned for ", planned, ", run at ", size);
                    check_right(program(size), compiled, {.small_integers = true, .misaligned = true});
                }
            }
        }
}

TEST_CASE("where the plan expects cut loads, none waits for memory in a loop over its elements") {
    for (const char* types : {"--a_type i8 --b_type i8 -r i32", "-r f16"}) {
        const auto loops_at = [&](int k) {
            const Program program = gemm_program(fmt::format("-m 64 -n 64 -k {} --transA T {}", k, types));
            const Compiled compiled = compile(target(), program, settings_from("GlobalSplitU=1"));
            return std::ranges::count_if(compiled.module.kernels[0].blocks,
                                         [](const Block& block) { return block.label.starts_with("cut_pieces"); });
        };
        CHECK(loops_at(209) == loops_at(208) - 2); // those of A and B
    }
}

TEST_CASE("every matrix instruction gives the right product") {
    for (const amdgpu::MatrixInstruction& matrix : gpu_chip().matrix) {
        if (bits_of(matrix.d) < 32 || matrix.m != matrix.n || matrix.a != matrix.b)
            continue;
        check_gemm(fmt::format("-m 37 -n 35 -k 290 --a_type {0} --b_type {0} --c_type {1} --d_type {1} {2}",
                               name_of(matrix.a), name_of(matrix.d),
                               matrix.scale_block != 0 ? "--scaleA 3 --scaleB 3" : ""),
                   fmt::format("MatrixInstruction={},{},{},1,1,2,1,1,2", matrix.m, matrix.n, matrix.k));
    }
}

TEST_CASE("a kernel with direct loads takes misaligned pointers and pitches through registers") {
    if (!refusal_of(gemm_program("--transA T"), "DirectToLds=1").empty())
        return;
    for (const std::string type : {"-r f16", "--a_type i8 --b_type i8 -r i32"}) {
        const auto program = [&](std::string_view more) {
            return gemm_program(fmt::format("-m 40 -n 24 -k 1024 --transA T {} {}", type, more));
        };
        const Compiled compiled = compile(target(), program(""), settings_from("DirectToLds=1 GlobalSplitU=1"));
        check_right(program(""), compiled, {.small_integers = true, .misaligned = true});
        for (const char* strides : {"--lda 1025", "--ldb 1026", "--batch_count 2 --stride_b 30001"}) {
            INFO(type, " ", strides);
            check_right(program(strides), compiled, {.small_integers = true});
        }
    }
    // Left open, the route suits the pitch.
    const auto is_direct = [](std::string_view pitches) {
        const std::string flags = fmt::format("-m 4096 -n 4096 -k 4096 --transA T -r i8 {}", pitches);
        return plan_of(flags)["parameters"]["DirectToLds"].integer() != 0;
    };
    // Loads of only 4 bytes would be too many.
    const bool has_wide_loads = gpu_chip().table["generator"]["direct_loads"]["widths"].items().back().integer() > 4;
    CHECK(is_direct("--lda 4100 --ldb 4100") == has_wide_loads);
    CHECK_FALSE(is_direct("--lda 4097 --ldb 4097"));
}

TEST_CASE("no 32-bit offset wraps") {
    check_gemm("-r bf16 -m 17 -n 3 -k 16 --ldc 1073741824 --ldd 1073741824 --beta 1");
}

TEST_CASE("an edge tile writes exactly its elements") {
    CHECK(check_gemm("-m 17 -n 17 -k 16", "GlobalSplitU=1").traffic["D"].written == 17 * 17 * 2);
}

TEST_CASE("the element that shares a dword with the end of a buffer is read") {
    for (const char* transposes : {"", "--transA T --transB T"})
        CHECK(result_of(fmt::format("-m 15 -n 15 -k 1 {}", transposes),
                        {{"A", filled(15, 1, 1)}, {"B", filled(1, 15, 1)}}) == filled(15, 15, 1).values);
}

TEST_CASE("lines shorter than a load are not read past the tensor's end") {
    for (const int k : {65, 66, 129})
        check_gemm(fmt::format("-m 1 -n 2 -k {} --transB T --a_type i8 --b_type i8 --c_type i32 --d_type i32", k),
                   "GlobalSplitU=1");
}

TEST_CASE("beta 0 never reads C, and K 0 leaves beta times C") {
    RunResult unread = check_gemm("-m 20 -n 9 -k 8", "", {.inputs = {{"C", filled(20, 9, NAN)}}, .keep = {"D"}});
    CHECK(unread.traffic["C"].read == 0);
    CHECK(std::ranges::none_of(unread.tensors["D"].values, [](double value) { return std::isnan(value); }));
    CHECK(result_of("-m 20 -n 9 -k 0 --beta 2", {{"C", filled(20, 9, 3)}}) == filled(20, 9, 6).values);
}

TEST_CASE("a kernel decides as it runs that alpha is 0, split or not, in every type") {
    for (const std::string type :
         {"-r f16", "--a_type i8 --b_type i8 -r i32", "-r f64", "--a_type f4 --b_type f4 --scaleA 3 --scaleB 3"})
        for (const char* split : {"GlobalSplitU=1", "GlobalSplitU=3"}) {
            INFO(type, " with ", split);
            const std::string flags = "-m 40 -n 24 -k 640 --beta 2 " + type;
            const Compiled compiled = compile(target(), gemm_program(flags), settings_from(split));
            RunResult result = check_right(gemm_program(flags + " --alpha 0"), compiled,
                                           {.inputs = {{"C", filled(40, 24, 3)}}, .keep = {"D"}});
            CHECK(result.tensors["D"].values == filled(40, 24, 6).values);
            for (const char* unread : {"A", "B", "scaleA", "scaleB"})
                CHECK(result.traffic[unread].read == 0);
        }
}

TEST_CASE("a product that also reaches the output unscaled is computed") {
    ProgramBuilder b("twice");
    const TensorId product = b.dot(b.input("x", {20, 40}, DType::f16), b.input("w", {40, 24}, DType::f16));
    b.output(b.add(b.scale(product, b.scalar("s", DType::f32, 0)), product), "y", DType::f32);
    const Program program = b.build();
    CHECK(check_right(program, compile(target(), program), {.small_integers = true}).traffic["x"].read != 0);
}

TEST_CASE("fp8 inputs are OCP's") {
    const std::string flags = "-m 1 -n 1 -k 1 --a_type f8 --b_type f8 --c_type f32 --d_type f32";
    const auto times_0x38 = [&](std::uint64_t byte) {
        return result_of(flags,
                         {{"A", filled(1, 1, decode(DType::f8, byte))}, {"B", filled(1, 1, decode(DType::f8, 0x38))}});
    };
    CHECK(times_0x38(0x38) == std::vector{1.0});
    CHECK(times_0x38(0x7e) == std::vector{448.0});
    CHECK(times_0x38(0x80) == std::vector{0.0});
}

TEST_CASE("outputs round once to nearest even, and bytes saturate") {
    const auto stored = [](std::string_view type, std::vector<double> values) {
        const auto count = std::ssize(values);
        return result_of(fmt::format("-m {} -n 1 -k 0 --beta 1 --c_type f32 --d_type {}", count, type),
                         {{"C", {{count, 1}, std::move(values)}}});
    };
    CHECK(stored("f16", {2049, 2051, 65520}) == std::vector<double>{2048, 2052, INFINITY});
    CHECK(stored("bf16", {257, 259, -257.5}) == std::vector<double>{256, 260, -258});
    CHECK(stored("f8", {17, 19, 1000, -1e9, 0x1p-10, 0x1.8p-9}) == std::vector<double>{16, 20, 448, -448, 0, 0x1p-8});
    CHECK(stored("bf8", {9, 11, 1e9}) == std::vector<double>{8, 12, 57344});
    CHECK(stored("i8", {0.5, 1.5, -2.5, 300, -300}) == std::vector<double>{0, 2, -2, 127, -128});
    for (const char* type : {"f16", "bf16", "f8", "bf8"})
        CHECK(std::isnan(stored(type, {NAN, 1}).at(0)));

    // As an f32 this is a tie between two bf16 values, which it is not.
    const double above_a_tie = (1 << 25) + (1 << 17) + 1;
    ProgramBuilder b("narrowed");
    b.output(b.cast(b.input("x", {1, 1}, DType::i32), DType::bf16), "y", DType::bf16);
    const Program program = b.build();
    const RunOptions options{.inputs = {{"x", filled(1, 1, above_a_tie)}}, .keep = {"y"}};
    CHECK(check_right(program, compile(target(), program), options).tensors["y"].values ==
          std::vector<double>{(1 << 25) + (1 << 18)});
}

TEST_CASE("every byte of a narrow C is widened to its value") {
    for (const DType type : {DType::f8, DType::bf8, DType::f8_fnuz, DType::bf8_fnuz, DType::i8}) {
        Array all{{256, 1}, {}};
        for (std::uint64_t byte = 0; byte < 256; ++byte)
            all.values.push_back(decode(type, byte));
        for (const DType output : {type, DType::f32})
            result_of(fmt::format("-m 256 -n 1 -k 0 --beta 1 --c_type {} --d_type {}", name_of(type), name_of(output)),
                      {{"C", all}});
    }
}

TEST_CASE("a split sum is right, and the same on every run") {
    const std::string flags = "-m 8 -n 96 -k 4100 --transA T --bias_vector --activation_type relu --batch_count 2";
    const auto with_threads = [&](unsigned threads) {
        return check_gemm(flags, "GlobalSplitU=12", {.keep = {"D"}, .execution = {.threads = threads}})
            .tensors["D"]
            .values;
    };
    CHECK(with_threads(1) == with_threads(2));
    check_gemm("-m 8 -n 8 -k 40", "GlobalSplitU=16"); // most splits have nothing to do
}

TEST_CASE("every tile is visited exactly once, in every order") {
    for (const char* order :
         {"WorkGroupMapping=8 WorkGroupMappingXCC=8", "WorkGroupMapping=-5 WorkGroupMappingXCC=3"}) {
        CAPTURE(order);
        const RunResult result = check_gemm("-m 592 -n 144 -k 1", one_fragment() + " " + order); // 37 by 9
        CHECK(result.traffic.at("D").written == 592 * 144 * 2);
    }
}

TEST_CASE("where a table leaves half of the tiles idle, every chiplet has work, and each tile is visited once") {
    constexpr int chiplets = 8;
    const Program program = layer("y[t,n] = sum[k](x[t,k] * w[n,k]) where t < count[0]",
                                  "x:f16:T,16 w:f16:592,16 count:i32:1", "y:f16:T,592", "T=512"); // 37 by 32
    const Compiled compiled =
        compile(target(), program, settings_from(fmt::format("{} WorkGroupMappingXCC={}", one_fragment(), chiplets)));
    CHECK(check_match(program, compiled, {.inputs = {{"count", {{1}, {512}}}}}).traffic.at("y").written ==
          512 * 592 * 2);

    RunOptions half{.inputs = {{"count", {{1}, {256}}}}};
    std::set<std::uint64_t> busy;
    half.execution.traced_workgroups = compiled.launches[0].grid[0];
    half.execution.trace = [&](const TraceStep& step) {
        if (step.global_addresses.size() > 1)
            busy.insert(step.workgroup % chiplets);
        return true;
    };
    check_match(program, compiled, half);
    CHECK(busy.size() == chiplets);
}

TEST_CASE("loads stay inside a matrix whose blocks are deeper than a tile") {
    const Program program =
        layer("y[t,n] = sum[k](x[t,k] * w[n/16,k/128,n%16,k%128])", "x:f16:128,256 w:f16:8,2,16,128", "y:f16:128,128");
    for (const char* settings : {"DepthU=32", "DepthU=64 PrefetchGlobalRead=2"}) {
        CAPTURE(settings);
        check_match(program, compile(target(), program, settings_from(settings)), {});
    }
}

TEST_CASE("block scales work with every transpose, with or without an instruction for them") {
    const std::string flags = "-m 70 -n 50 -k 416 --a_type f4_r --b_type f4_r --scaleA 3 --scaleB 3";
    for (const char* transposes : {"N --transB N", "N --transB T", "T --transB N", "T --transB T"})
        check_gemm(fmt::format("{} --transA {}", flags, transposes));
}

TEST_CASE("types that no matrix instruction takes are multiplied all the same") {
    for (const char* types :
         {"-r f32", "-r f64", "-r i32", "--a_type f16 --b_type bf16 -r f32", "--a_type f8_fnuz --b_type f6 -r f32"})
        for (const char* transposes : {"N --transB T", "T --transB N"})
            check_gemm(fmt::format("-m 70 -n 52 -k 100 {} --transA {}", types, transposes));
}

TEST_CASE("there may be more than 65,535 batches") {
    const RunResult result = check_gemm("-m 1 -n 1 -k 0 --batch_count 66000", one_fragment());
    CHECK(result.traffic.at("D").written == 66000 * 2);
}

TEST_CASE("a refusal names each parameter at fault, and what would work") {
    const Program program = gemm_program("");
    const auto rules = [&](const std::string& settings) {
        std::vector<std::string> all;
        for (const Diagnostic& fault : refusal_of(program, settings))
            all.push_back(fault.rule);
        return all;
    };
    using Rules = std::vector<std::string>;
    CHECK(rules("MatrixInstruction=16,16,5,1,1,1,1,1,1") == Rules{"MatrixInstruction"});
    CHECK(rules("MatrixInstruction=16,16") == Rules{"MatrixInstruction"});
    CHECK(rules("DepthU=many PrefetchGlobalRead=7") == Rules{"DepthU", "PrefetchGlobalRead"});
    CHECK(rules("GlobalReadVectorWidthA=3 GlobalReadVectorWidthB=16") ==
          Rules{"GlobalReadVectorWidthA", "GlobalReadVectorWidthB"});
    const int k = gpu_chip().matrix.front().k;
    CHECK(rules(fmt::format("MatrixInstruction=16,16,{},1,1,16,16,2,2 DepthU=1024", k)) ==
          Rules{"DepthU", "MatrixInstruction"});
    CHECK(refusal_of(program, fmt::format("MatrixInstruction=16,16,{},1,1,1,1,1,1 DepthU=50", k))
              .at(0)
              .message.ends_with("DepthU=64 would work"));
}

TEST_SUITE_END();

TEST_SUITE("gfx90a") {
    TEST_CASE("a separate file of AGPRs takes no VGPRs, and no memory instruction names it") {
        const amdgpu::GpuTarget separate = edited("registers = { separate_agprs = true, vgprs_per_simd = 256 }");
        for (const char* settings : {"LocalSplitU=2", "MatrixInstruction=32,32,8,1,1,1,1,1,1",
                                     "MatrixInstruction=32,32,8,1,1,4,4,2,2 DepthU=16"}) {
            const Compiled compiled = compile(separate, gemm_program("--transA T"), settings_from(settings));
            const auto is_agpr = [](const Operand& each) {
                return each.is_range() && each.range().space == amdgpu::space::agpr;
            };
            for (const Block& block : compiled.module.kernels[0].blocks)
                for (const Instruction& each : block.instructions)
                    if (const amdgpu::OpcodeInfo& info = gpu_chip().isa().info(each.opcode); info.loads || info.stores)
                        CHECK(std::ranges::none_of(each.operands, is_agpr));
        }
    }
}

TEST_SUITE("gfx950") {
    TEST_CASE("accumulators spread over both register files") {
        const std::string tile = "MatrixInstruction=16,16,32,1,1,6,13,1,4";
        CHECK(plan_of("--transA T", tile)["resources"]["agprs"].integer() == 256);
        check_gemm("-m 100 -n 850 -k 200 --transA T", tile);
    }

    // The tile order is the same code on every chip, and this one has chiplets.
    TEST_CASE("every tile of every grid is visited exactly once") {
        const Compiled compiled = compile(target(), gemm_program(""), settings_from(one_fragment()));
        const SourceFile image{"kernel.hsaco", target().codec()->encode(compiled.module)};
        const char* wanted = std::getenv("GEMMERY_GRID");
        const int most = wanted != nullptr ? parse_number<int>(wanted).value() : 18;
        for (int rows = 1; rows <= most; ++rows)
            for (int columns = 1; columns <= most; ++columns) {
                const Program program = gemm_program(fmt::format("-m {} -n {} -k 0", 16 * rows, 16 * columns - 15));
                const RunResult result =
                    verify(*target().executor(), program, image, compiled.recipe, {.execution = {.threads = 1}});
                REQUIRE_MESSAGE(result.status == Status::ok, rows, " by ", columns);
                REQUIRE(result.traffic.at("D").written == 16 * rows * (16 * columns - 15) * 2);
            }
    }
}

TEST_SUITE("gfx1250") {
    TEST_CASE("kernels work around the chip's errata") {
        const Compiled compiled = compile(target(), gemm_program("--a_type f4 --b_type f4"));
        const std::string text = target().codec()->print(compiled.module);
        CHECK(text.find("global_prefetch_b8") < text.find("global_load"));
        CHECK(text.find("\tv_wmma_scale_f32_16x16x128_f8f6f4") != std::string::npos);
        CHECK(text.find("\tv_wmma_f32_16x16x128_f8f6f4") == std::string::npos);
    }

    TEST_CASE("a loop that a branch could not span is refused when it is planned") {
        const std::vector<Diagnostic> refusal = refusal_of(gemm_program("-k 4096 --a_type f6 --b_type bf8"),
                                                           "MatrixInstruction=16,16,128,1,1,7,3,1,1 DepthU=1024");
        CHECK(refusal.at(0).message.find("too long") != std::string::npos);
    }

    TEST_CASE("a tile can use more than 256 VGPRs") {
        const std::string tile = "MatrixInstruction=16,16,32,1,1,8,8,2,2 DepthU=128";
        CHECK(plan_of("", tile)["resources"]["vgprs"].integer() > 512);
        check_gemm("-m 260 -n 250 -k 520 --beta 1", tile);
    }
}

} // namespace gemmery::test
