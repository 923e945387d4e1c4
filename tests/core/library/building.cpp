#include "support/errors.hpp"
#include "support/support.hpp"

#include <gemmery/core/json.hpp>
#include <gemmery/core/library.hpp>
#include <gemmery/core/run.hpp>

#include <algorithm>
#include <cstring>

namespace gemmery::test {
namespace {

struct Workbench {
    LibraryReport build(std::string_view name, std::string_view text, LibraryOptions options = {}) const {
        const std::string file = scratch.write(name, text);
        options.targets = {target().name()};
        return build_library(registry(), {&file, 1}, directory, options);
    }

    std::optional<Library::Match> find(std::string_view flags) const {
        return Library(directory).find(target().name(), parse_gemm(flags));
    }

    /// The files, as they were written, give the right result for a problem.
    Library::Match expect_right(std::string_view flags) const {
        const std::optional<Library::Match> match = find(flags);
        REQUIRE(match);
        const RunResult result = run(target(), match->program, {match->code_object, read_file(match->code_object)},
                                     *match->recipe, {.small_integers = true});
        CHECK(result.status == Status::ok);
        return *match;
    }

    ScratchDirectory scratch;
    std::string directory = scratch.path("é lib");
};

std::ptrdiff_t times_said(const LibraryReport& report, std::string_view part) {
    return std::ranges::count_if(report.diagnostics,
                                 [&](const Diagnostic& d) { return d.message.find(part) != std::string::npos; });
}

/// The depth of a 16x16 instruction that the target has for f16.
int instruction_depth() {
    try {
        const Setting deep{"MatrixInstruction", "16,16,32,1,1,1,1,2,2"};
        plan(target(), make_program({}), {&deep, 1});
        return 32;
    } catch (const Error&) {
        return 16;
    }
}

std::string solution(int index, int fragments, std::string_view more = "") {
    return fmt::format(
        "  - {{SolutionIndex: {0}, MatrixInstruction: [16, 16, {1}, 1], MIBlock: [16, 16, {1}, 1, 1, 1], "
        "MIWaveTile: [{2}, {2}], MIWaveGroup: [2, 2], DepthU: 64, GlobalSplitU: 1, 1LDSBuffer: -1, "
        "StaggerU: 32, StreamK: 0, MacroTile0: 1, {3}}}\n",
        index, instruction_depth(), fragments, more);
}

std::string logic(std::string_view chip, std::string_view solutions, std::string_view table) {
    return fmt::format(
        "- {{MinimumRequiredVersion: 4.33.0}}\n- any\n- {{Architecture: {}, CUCount: 64}}\n- [Device 0]\n"
        "- {{OperationType: GEMM, DataType: 4, DestDataType: 4, ComputeDataType: 0, TransposeA: 1, "
        "TransposeB: 0, UseBias: 1}}\n-\n{}- [2, 3, 0, 1]\n- [{}]\n- null\n",
        chip, solutions, table);
}

constexpr std::string_view log_text =
    "hipblaslt-bench -m 70 -n 50 -k 90 --transA T\n"
    "hipblaslt-bench -m 33 -n 40 -k 50 --use_e\n"
    "hipblaslt-bench -m 70 -n 50 -k 90 --transA T --beta 1\n"
    "hipblaslt-bench -m 40 -n 90 -k 64 -r bf16 --bias_vector --activation_type relu\n";

} // namespace

TEST_SUITE_BEGIN("every target");

TEST_CASE_FIXTURE(Workbench, "a log builds, but for the line that is refused") {
    const LibraryReport report = build("app.log", log_text, {.verify = true});
    CHECK(report.status == Status::bad_input);
    CHECK(times_said(report, "--use_e") == 1);
    CHECK(report.sources.at(0).built == 3);
    CHECK(report.sources.at(0).refused == 1);
    CHECK(report.code_objects.at(0).verified == report.code_objects.at(0).kernels);

    CHECK(expect_right("-m 70 -n 50 -k 90 --transA T --alpha 3").listed);
    CHECK(expect_right("-m 40 -n 90 -k 64 -r bf16 --bias_vector --bias_type bf16 --activation_type relu").listed);
    CHECK_FALSE(find("-m 70 -n 50 -k 90"));
    CHECK_FALSE(find("-m 40 -n 90 -k 64 -r bf16 --bias_vector --bias_type f32 --activation_type relu"));
    CHECK_FALSE(Library(directory).find("another", parse_gemm("-m 70 -n 50 -k 90 --transA T")));
}

TEST_CASE_FIXTURE(Workbench, "the bytes do not depend on the threads") {
    std::string log;
    for (int side = 8; side < 3000; side *= 3)
        log += fmt::format("hipblaslt-bench -m {} -n {} -k 512\n", side, 3000 / side);
    const auto bytes = [&](unsigned threads) {
        const LibraryReport report = build("app.log", log, {.threads = threads});
        return read_file(report.code_objects.at(0).path) + read_file(directory + "/index.json");
    };
    CHECK((bytes(1) == bytes(4)));
}

TEST_CASE_FIXTURE(Workbench, "an index of another version, or a damaged one, is refused") {
    build("app.log", log_text);
    const std::string index = read_file(directory + "/index.json");
    for (const auto& [from, to, reason] : {std::tuple("\"version\": 1", "\"version\": 2", "build the library again"),
                                           {"\"arguments\":0", "\"arguments\":99", "damaged"},
                                           {"gemmery library", "other", "not the index"}}) {
        scratch.write("é lib/index.json", std::string(index).replace(index.find(from), std::strlen(from), to));
        CHECK_THROWS_WITH_AS(Library{directory}, doctest::Contains(reason), Error);
    }
}

TEST_CASE_FIXTURE(Workbench, "the command prints one JSON value, and writes nothing if it builds nothing") {
    const std::string arguments = fmt::format("library --json --target {} -o '{}' ", target().name(), directory);
    CHECK(gemmery(arguments + scratch.write("bad.log", "hipblaslt-bench --amaxD\n") + " 2>&1").status == 2);
    CHECK_FALSE(std::filesystem::exists(directory));
    const CommandResult result = gemmery(arguments + scratch.write("good.log", "hipblaslt-bench -m 8\n"));
    CHECK(result.status == 0);
    CHECK(parse_json({"output", result.output})["code_objects"].items()[0]["sizes"].integer() == 1);
}

TEST_SUITE_END();

TEST_SUITE_BEGIN("kernbench-pe");

TEST_CASE_FIXTURE(Workbench, "a kernel is not offered for a size that it cannot take") {
    build("app.log", log_text);
    CHECK_FALSE(find("-m 71 -n 50 -k 90 --transA T"));
}

TEST_SUITE_END();

TEST_SUITE_BEGIN("gpu");

TEST_CASE_FIXTURE(Workbench, "a logic file keeps its tiles and its winners") {
    const std::string solutions =
        solution(7, 1) + solution(8, 2, "PrefetchLocalRead: 99") + solution(9, 1, "SourceSwap: 1") + solution(10, 40);
    const LibraryReport report = build(
        "logic.yaml", logic(target().name(), solutions, "[[64, 64, 1, 64], [8, 1.0]], [[512, 512, 1, 512], [7, 2.0]]"),
        {.verify = true});
    CHECK(report.status == Status::ok);
    CHECK(report.sources.at(0).built == 4);
    CHECK(report.sources.at(0).retiled == 1);
    CHECK(report.sources.at(0).variants == std::vector<std::string>{"plain"});
    CHECK(report.code_objects.at(0).kernels <= 3);
    CHECK(times_said(report, "SourceSwap, StaggerU") == 1);
    CHECK(times_said(report, "PrefetchLocalRead not applied") == 1);
    CHECK(times_said(report, "StreamK") + times_said(report, "MacroTile0,") + times_said(report, "1LDSBuffer not") ==
          0);

    const Library::Match small = expect_right("-m 77 -n 50 -k 99 --transA T --lda 120 --batch_count 2 --beta 1");
    CHECK_FALSE(small.listed);
    CHECK_SAYS(small.parameters, ",1,1,2,2,2,2 DepthU=64");
    CHECK_SAYS(find("-m 3000 -n 400 -k 700 --transA T").value().parameters, ",1,1,1,1,2,2 DepthU=64");
}

TEST_CASE_FIXTURE(Workbench, "flags ask for a logic file's variants") {
    const std::string text = logic(target().name(), solution(0, 2), "");
    CHECK(build("logic.yaml", text, {.variants = {"--bias_vector --activation_type gelu"}}).status == Status::ok);
    expect_right("-m 70 -n 70 -k 70 --transA T --bias_vector --activation_type gelu");
    CHECK_FALSE(find("--transA T"));
    CHECK(build("logic.yaml", logic("gfx0", solution(0, 2), "")).status == Status::unregistered);
}

TEST_CASE_FIXTURE(Workbench, "a config drops its invalid candidates, and gives each size to the best") {
    const auto config = [](std::string_view more) {
        return fmt::format(R"(BenchmarkProblems:
- - {{OperationType: GEMM, DataType: h, ComputeDataType: s, TransposeB: 0}}
  - ForkParameters:
    - MatrixInstruction: [[16, 16, {0}, 1, 1, 1, 1, 2, 2], [16, 16, {0}, 1, 1, 4, 4, 2, 2], [16, 16, 7, 1, 1, 1, 1, 2, 2]]
    - DepthU: [32, 33]
    - SourceSwap: [0, 1]
    - {1}
    BenchmarkFinalParameters: [ProblemSizes: [Exact: [32, 32, 1, 64], Exact: [8192, 8192, 1, 8192]]]
)",
                           instruction_depth(), more);
    };
    for (const char* more : {"1LDSBuffer: [-1]", "PrefetchLocalRead: [99]"}) {
        const LibraryReport report = build("config.yaml", config(more));
        CHECK(report.status == Status::ok);
        CHECK(report.sources.at(0).built == 2);
        CHECK(report.sources.at(0).dropped == 4);
        CHECK_SAYS(expect_right("-m 32 -n 32 -k 64").parameters, ",1,1,1,1,2,2 ");
        CHECK_SAYS(find("-m 8192 -n 8192 -k 8192").value().parameters, ",1,1,4,4,2,2 ");
    }
    CHECK(build("config.yaml", config("DepthU: [5]")).status == Status::bad_input);
}

TEST_CASE_FIXTURE(Workbench, "AMD's own files build and verify" * doctest::skip(!reference_path("tensile"))) {
    const std::vector<std::pair<std::string, std::string>> files{
        {"gfx950", "gfx950_Cijk_Alik_Bljk_HHS_BH_UserArgs.yaml"},
        {"gfx950", "config_gfx950_lds160K.yaml"},
        {"gfx1100", "navi31_Cijk_Ailk_Bljk_HSS_BH_Bias_HAS_SAV_UserArgs.yaml"},
        {"gfx1201", "gfx1201_Cijk_Ailk_Bjlk_HHS_BH_Bias_HAS_SAV_UserArgs.yaml"},
        {"gfx1201", "config_fp16_tn_gfx12.yaml"}};
    for (const auto& [chip, name] : files) {
        if (chip != target().name())
            continue;
        INFO(name);
        const LibraryReport report = build(name, read_file(*reference_path("tensile") / name), {.verify = true});
        CHECK(report.status == Status::ok);
        CHECK(report.sources.at(0).retiled * 20 <= report.sources.at(0).built);
        CHECK(report.code_objects.at(0).verified == report.code_objects.at(0).kernels);
    }
}

TEST_SUITE_END();

} // namespace gemmery::test
