#pragma once

#include <gemmery/kernel.hpp>

namespace gemmery {

/// The blocks that can run next. A call is taken to come straight back.
template <typename Visit> void for_each_successor(const Kernel& kernel, std::size_t block, Visit visit) {
    const std::vector<Instruction>& instructions = kernel.blocks[block].instructions;
    const Flow flow = instructions.empty() ? Flow::next : instructions.back().flow;
    if (flow != Flow::next)
        for (const Operand& operand : instructions.back().operands)
            if (operand.kind == Operand::Kind::block)
                visit(static_cast<std::size_t>(operand.value()));
    if ((flow == Flow::next || flow == Flow::branch || flow == Flow::call) && block + 1 < kernel.blocks.size())
        visit(block + 1);
}

} // namespace gemmery
