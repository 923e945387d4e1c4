#pragma once

#include <gemmery/kernel.hpp>

#include <cstdint>
#include <vector>

namespace gemmery {

/// A block as one chain of calls reaches it. A subroutine has nodes for each of its callers, so that
/// what is pending at one call does not come back at another.
struct FlowNode {
    std::uint32_t block = 0;
    bool entry = false; ///< the kernel's first block, or the first of some code that it never reaches
    SmallVector<std::uint32_t, 2> predecessors;
    SmallVector<std::uint32_t, 2> successors;
};

/// Nodes for every block, each after its predecessors unless they close a loop.
std::vector<FlowNode> flow_graph(const Kernel& kernel);

/// Puts nodes that have only their blocks and successors into that order, and fills in the rest.
/// An entry is a node that no earlier one leads to.
std::vector<FlowNode> in_flow_order(const std::vector<FlowNode>& nodes);

} // namespace gemmery
