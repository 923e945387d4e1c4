// Building libraries, and looking kernels up in them.

#include "bench.hpp"

#include <gemmery/core/files.hpp>
#include <gemmery/core/library.hpp>

#include <filesystem>

namespace gemmery::bench {
namespace {

/// A config whose candidates are all distinct kernels: 64 tiles, each with `hints` cache hints.
std::string config(int hints) {
    std::string tiles;
    for (const char* waves : {"2,2", "4,1", "1,4", "2,1"})
        for (int tile = 0; tile < 16; ++tile)
            tiles += fmt::format("[16,16,32,1,1,{},{},{}], ", tile / 4 + 1, tile % 4 + 1, waves);
    std::string groups;
    for (int hint = 0; hint < hints; ++hint)
        groups += fmt::format("{{NonTemporalA: {}, NonTemporalB: {}, NonTemporalD: {}}}, ", hint % 8, hint / 8 % 8,
                              hint / 64);
    const std::string path = scratch_path(fmt::format("config{}.yaml", hints));
    write_file(path, fmt::format(R"(BenchmarkProblems:
- - {{OperationType: GEMM, DataType: h, ComputeDataType: s, TransposeA: 1, TransposeB: 0}}
  - ForkParameters: [MatrixInstruction: [{}], DepthU: [64], Groups: [[{}]]]
    BenchmarkFinalParameters: [ProblemSizes: [Exact: [4096, 4096, 1, 4096]]]
)",
                                 tiles, groups));
    return path;
}

LibraryReport build(const std::string& file, const std::string& directory) {
    std::filesystem::remove_all(directory); // or the kernels of the last run would be built too
    LibraryReport report = build_library(registry(), {&file, 1}, directory, {.targets = {"gfx950"}});
    if (report.status != Status::ok)
        throw Error(report.status, report.diagnostics);
    return report;
}

Work building(int hints) {
    const std::string file = config(hints);
    const std::string directory = scratch_path("library");
    return {[=] { build(file, directory); }, static_cast<double>(build(file, directory).code_objects.front().kernels)};
}

Work looking_up() {
    std::string log;
    for (int size = 1; size <= 1000; ++size)
        log += fmt::format("hipblaslt-bench -m {} -n {} -k {} --transA T\n", size * 37 % 8192 + 1, size * 91 % 4096 + 1,
                           size * 8);
    write_file(scratch_path("sizes.log"), log);
    build(scratch_path("sizes.log"), scratch_path("sizes"));
    return {[library = Library(scratch_path("sizes"))] {
        library.find("gfx950", {.m = 5000, .n = 33, .k = 4096, .transpose_a = true}).value();
    }};
}

const bool added = add({.name = "library, 1,024 candidates",
                        .unit = "kernels",
                        .ours = [] { return building(16); },
                        .baseline_name = "128 candidates",
                        .baseline = [] { return building(2); }}) &&
                   add({.name = "library, look up an unlisted size among 1,000", .ours = looking_up});

} // namespace
} // namespace gemmery::bench
