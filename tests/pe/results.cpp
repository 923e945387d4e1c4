#include "pe_support.hpp"
#include "programs/expect.hpp"
#include "programs/random_program.hpp"
#include "support/errors.hpp"

#include <gemmery/core/program_file.hpp>

namespace gemmery::test {
namespace {

RunResult expect_gemm(const std::string& flags, std::string_view set = "", const RunOptions& options = {}) {
    INFO(flags, " ", std::string(set));
    const Program program = gemm(flags);
    RunResult result = run(target(), program, settings(set), options);
    expect_right(program, result);
    return result;
}

Program attention(std::int64_t queries, std::int64_t keys) {
    ProgramBuilder b("attention");
    const TensorId q = b.input("q", {queries, 64}, DType::f16);
    const TensorId scores = b.name(b.gemm(q, b.input("k", {keys, 64}, DType::f16), {.b = true}), "scores");
    b.output(b.dot(b.softmax(scores), b.input("v", {keys, 64}, DType::f16)), "o", DType::f16);
    return b.build();
}

std::vector<Diagnostic> refusal(const Program& program, std::string_view set) {
    try {
        plan(target(), program, settings(set));
    } catch (const Error& error) {
        CHECK(error.status() == Status::bad_input);
        return {error.diagnostics().begin(), error.diagnostics().end()};
    }
    FAIL("it was accepted");
    return {};
}

} // namespace

TEST_SUITE_BEGIN("kernbench-pe");

TEST_CASE("a GEMM is exact in every transpose, with edge tiles") {
    for (const std::string transposes : {"", "--transA T", "--transB T", "--transA T --transB T"}) {
        expect_gemm("-m 257 -n 129 -k 77 --alpha 2 --beta -1 " + transposes, "", {.small_integers = true});
        expect_gemm("-m 1 -n 1 -k 1 " + transposes);
        expect_gemm("-m 33 -n 1 -k 70 --lda 80 --ldb 75 --ldd 40 " + transposes, "TileM=16 TileK=23");
    }
}

TEST_CASE("a GEMM takes every type, stride and epilogue") {
    for (const std::string flags :
         {"-r bf16 --bias_vector --activation_type gelu", "-r f32 --activation_type swish --scaleAlpha_vector",
          "-r f64", "--a_type i8 --b_type i8 --c_type i32 --d_type i32 --beta 3", "-r i8 --activation_type relu",
          "--a_type f8 --b_type bf8 --scaleA 1 --scaleB 2 --scaleC --scaleD --beta 1",
          "--a_type f4 --b_type f4 --scaleA 3 --scaleB 3 --transA T", "--a_type f6 --b_type bf6 --scaleA 3 --scaleB 3",
          "--activation_type clamp --activation_arg1 -1 --activation_arg2 2",
          "--batch_count 3 --any_stride --stride_a 0 --ldb 111 --ldd 51 --stride_d 4000 --beta 1"}) {
        expect_gemm("-m 45 -n 38 -k 100 " + flags, "", {.misaligned = true});
        expect_gemm("-m 45 -n 38 -k 100 " + flags, "TileM=7 TileN=13 TileK=32 PEs=3");
    }
    expect_gemm("-m 9 -n 9 -k 99 --a_type i8 --b_type i8 --c_type i32 --d_type i32 --alpha 2000000000");
    expect_gemm("-m 40 -n 40 -k 0 --beta 2");
    expect_gemm("-m 70 -n 70 -k 9 --beta 2", "TileM=32 TileN=32", {.c_is_d = true});
}

TEST_CASE("beta decides at run time whether C is read") {
    const Program without = gemm("-m 70 -n 70 -k 9");
    const Program with = gemm("-m 70 -n 70 -k 9 --beta 1");
    const Compiled compiled = compile(target(), without);
    const SourceFile image{"gemm.s", target().codec()->encode(compiled.module)};
    for (const Program* program : {&without, &with}) {
        const RunResult result = run(target(), *program, image, compiled.recipe);
        expect_right(*program, result);
        CHECK(result.traffic.at("C").read == (program == &with ? 70 * 70 * 2 : 0));
    }
    CHECK_THROWS_WITH(resolve(compiled.recipe, gemm("-m 69 -n 70 -k 9")), doctest::Contains("made for one size"));
}

TEST_CASE("a scale by 0 skips all the work that only it needs") {
    ProgramBuilder b("skip");
    const TensorId x = b.input("x", {40, 40}, DType::f16);
    const TensorId y = b.input("y", {40, 40}, DType::f16);
    const TensorId unused = b.scale(b.exp(b.dot(y, y)), b.scalar("s", DType::f32, 0));
    b.output(b.add(b.add(x, unused), b.scale(y, 0.0)), "o", DType::f16);
    const RunResult result = run(target(), b.build());
    expect_right(b.build(), result);
    CHECK(result.traffic.at("y").read == 0);
}

TEST_CASE("every random program runs, whatever the tile and the machine") {
    const auto cramped = edited({{"scratch", "bytes", 1 << 14}, {"sequencer", "queue_depth", 2}});
    std::mt19937_64 random(1);
    int inconclusive = 0;
    for (std::uint64_t seed = 1; seed <= 300; ++seed) {
        std::string set;
        for (const auto& [name, most] :
             {std::pair("TileM", 30), {"TileN", 30}, {"TileK", 30}, {"Buffers", 3}, {"PEs", 4}})
            set += fmt::format("{}={} ", name, (most > 4 ? 3 : 1) + random() % most);
        INFO("seed ", seed, ": ", set);
        const Program program = RandomProgram(seed, 50).draw();
        const RunResult result = seed % 4 == 0 ? run(*cramped, program) : run(target(), program, settings(set));
        inconclusive += expect_match(program, result) ? 0 : 1;
    }
    CHECK(inconclusive <= 15);
}

TEST_CASE("scratch is reused once its contents are dead") {
    const auto scratch_for = [](int layers) {
        ProgramBuilder b("deep");
        TensorId x = b.input("x", {64, 256}, DType::f16);
        const TensorId w = b.input("w", {256, 256}, DType::f16);
        for (int layer = 0; layer < layers; ++layer)
            x = b.relu(b.dot(x, w));
        b.output(x, "y", DType::f16);
        return plan(target(), b.build(), settings("TileM=64 TileN=64 TileK=64"))
            ->describe()["resources"]["scratch_bytes"]
            .integer();
    };
    CHECK(scratch_for(40) == scratch_for(4));
}

TEST_CASE("a chain that does not fit is tiled further, or refused with the sizes") {
    const Program long_rows = attention(40, 20'000);
    CHECK(plan(target(), long_rows)->describe()["parameters"]["TileM"].integer() < machine().array_rows);
    expect_right(long_rows, run(target(), long_rows));

    const auto faults = refusal(attention(40, 300'000), "");
    REQUIRE(faults.size() == 1);
    CHECK_SAYS(faults[0].message, "1x300000 of 'scores' must be on chip at once, in 1200000 bytes");
    CHECK_SAYS(faults[0].message, "a PE has 1048576");
}

TEST_CASE("a refusal names each parameter at fault") {
    const auto rules = [](std::string_view flags, std::string_view set) {
        std::string text;
        for (const Diagnostic& fault : refusal(gemm(flags), set))
            text += fault.rule + " ";
        return text;
    };
    CHECK(rules("", "TileM=0 Buffers=9 PEs=five") == "TileM Buffers PEs ");
    CHECK(rules("-m 4096 -n 4096", "TileM=1024 TileN=1024") == "TileM TileN ");
    CHECK(rules("-m 4096 -n 4096", "TileM=16777216 TileN=16777216") == "TileM TileN ");
    CHECK(rules("-k 1000000", "TileK=1") == "TileK ");
    CHECK(rules("--a_type f4 --b_type f4 --scaleA 3 --scaleB 3", "TileK=48") == "TileK ");
}

TEST_CASE("a plan shows the stages of its tiles") {
    const Value plan =
        gemmery::plan(target(), read_program("configs/programs/pv.toml"), settings("TileM=8 TileN=128 TileK=64"))
            ->describe();
    const Value& stages = plan["kernels"]["pv"]["stages"];
    CHECK(stages["step 1, at 0,128"].text() == "dma_read A, exp");
    CHECK(stages["step 3, at 0,0"].text() == "16 x (dma_read B, gemm), store, dma_write Out");
}

TEST_CASE("a bad table names its key") {
    CHECK_THROWS_WITH(edited({{"matrix", "colums", 8}}), doctest::Contains("did you mean 'columns'"));
    CHECK_THROWS_WITH(edited({{"scratch", "alignment", 48}}), doctest::Contains("power of two"));
    CHECK_THROWS_WITH(edited({{"dma", "bytes_per_cycle", 0}}), doctest::Contains("bytes_per_cycle"));
}

TEST_SUITE_END();

} // namespace gemmery::test
