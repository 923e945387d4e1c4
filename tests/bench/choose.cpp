// Choosing a plan, beside a search that passes over nothing; and working out one candidate.

#include "bench.hpp"

#include "plan/choose.hpp"
#include "plan/dataflow.hpp"

#include <gemmery/amdgpu/gpu_target.hpp>
#include <gemmery/core/gemm.hpp>

namespace gemmery::amdgpu {
namespace {

struct Question {
    Question(const char* name, const char* flags)
        : target(bench::registry().target(name)), program(make_program(parse_gemm(flags))) {}

    std::shared_ptr<const Target> target;
    Program program;
    const Chip& chip = dynamic_cast<const GpuTarget&>(*target).chip();
    Machine machine{chip, chip.table["generator"]};
    Dataflow flow{program, program.ops.back().out};
    ProductProblem problem = flow.product(program.ops.front(), flow[flow.output()].contiguous_axis());
    Choices choices;
    ProductRequest request{machine, problem, choices, flow.live_registers(flow.output())};
};

bench::Setup search(const char* target, const char* flags, std::size_t count) {
    return [=] {
        return bench::Work{
            [=, question = std::make_shared<Question>(target, flags)] { choose(question->request, count); }};
    };
}

bench::Work validate(const char* target) {
    const auto question = std::make_shared<Question>(target, "-m 4096 -n 4096 -k 4096");
    const Tuning tuning = choose(question->request, 1).front().product.tuning;
    return {[=] {
        Faults faults(Faults::Detail::count);
        fit(question->request, preferred_tuning(question->request, *tuning.matrix, tuning.tiling, tuning.depth),
            faults);
    }};
}

const bool added = [] {
    for (const char* target : {"gfx950", "gfx1100", "gfx1201", "gfx1250"}) {
        for (const char* flags : {"-m 8192 -n 8192 -k 8192", "-m 1000 -n 1000 -k 1000", "-m 128 -n 128 -k 65536"})
            bench::add({.name = fmt::format("choose, {} {}", target, flags),
                        .ours = search(target, flags, 1),
                        .baseline_name = "ranking every candidate",
                        .baseline = search(target, flags, SIZE_MAX),
                        .group = "choose"});
        bench::add({.name = fmt::format("validate a candidate, {}", target), .ours = [=] { return validate(target); }});
    }
    return true;
}();

} // namespace
} // namespace gemmery::amdgpu
