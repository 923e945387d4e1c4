#include <gemmery/modes.hpp>

namespace gemmery {

Kernel with_modes_resolved(Kernel kernel, const Target& target) {
    Instruction meant;
    for (const auto& observer : target.hazard_observers(kernel))
        for (Block& block : kernel.blocks)
            for (Instruction& instruction : block.instructions) {
                if (observer->resolve(instruction, meant))
                    instruction = meant;
                observer->observe(instruction);
            }
    return kernel;
}

} // namespace gemmery
