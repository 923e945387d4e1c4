// All that runs on several threads, in one program for ThreadSanitizer.

#include "support/support.hpp"

#include <gemmery/core/gemm.hpp>
#include <gemmery/core/json.hpp>
#include <gemmery/core/parallel.hpp>
#include <gemmery/core/run.hpp>

using namespace gemmery;

TEST_SUITE_BEGIN("every target");

TEST_CASE("threads that share a fresh registry compile the same bytes") {
    const Registry registry;
    const std::string name = test::target().name();
    std::array<std::string, 8> images;
    parallel_for(images.size(), 4, [&](std::size_t i) {
        const auto target = registry.target(name);
        const Program program = make_program(parse_gemm(i % 2 == 0 ? "-m 300 --transA T" : "-r bf16 --bias_vector"));
        images[i] = codec_of(*target).encode(compile(*target, program).module);
    });
    for (std::size_t i = 2; i < images.size(); ++i)
        CHECK((images[i] == images[i % 2]));
}

TEST_CASE("a run gives the same answer on any number of threads") {
    const Program program = make_program(parse_gemm("-m 400 -n 270 -k 40 --beta 1"));
    const auto answer = [&](unsigned threads) {
        const RunResult result = run(test::target(), program, {}, {.keep = {"D"}, .execution = {.threads = threads}});
        CHECK(result.status == Status::ok);
        return std::pair(to_json(result.describe()["traffic"]), result.tensors.at("D").values);
    };
    CHECK((answer(1) == answer(4)));
}

TEST_SUITE_END();
