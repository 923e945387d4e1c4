// Inserting every wait and nop of a large GEMM kernel.

#include "bench.hpp"

#include <gemmery/core/allocate.hpp>
#include <gemmery/core/gemm.hpp>
#include <gemmery/core/pipeline.hpp>
#include <gemmery/core/protect.hpp>
#include <gemmery/core/schedule.hpp>

namespace gemmery::bench {
namespace {

/// Protecting changes a kernel, so each call copies it first, which takes a few per cent of the time.
Work copy_and_protect(const std::string& name) {
    const auto target = registry().target(name);
    Kernel kernel =
        target->lowering().lower(*plan(*target, make_program(parse_gemm("-m 4096 -n 4096 -k 4096")))).kernels.at(0);
    allocate(kernel, target->lowering().register_files(kernel));
    schedule(kernel, *target);
    double instructions = 0;
    for (const Block& block : kernel.blocks)
        instructions += static_cast<double>(block.instructions.size());
    return {[=] {
                Kernel copy = kernel;
                protect(copy, *target);
            },
            instructions / 1e6};
}

const bool added = [] {
    for (const std::string target : {"gfx950", "gfx1100", "gfx1201", "gfx1250"})
        add({.name = "insert waits and nops, " + target, .unit = "M instructions", .ours = [=] {
                 return copy_and_protect(target);
             }});
    return true;
}();

} // namespace
} // namespace gemmery::bench
