#pragma once

#include <gemmery/amdgpu/gpu_target.hpp>

#include <functional>
#include <string>

namespace gemmery::test {

struct Weakening {
    const Block& block; ///< as it was
    std::size_t index;
    std::string_view what; ///< a counter's name, "s_nop", "v_nop" or "barrier"
};

/// Calls `visit` with each copy of a one-kernel module in which one count of one wait is higher by 1,
/// or one nop is shorter by 1.
void weaken_each(const Module& module, const Target& chip,
                 const std::function<void(const Module&, const Weakening&)>& visit);

/// The same for each barrier left out: both its signal and its wait, where those are apart.
void remove_each_barrier(const Module& module, const Target& chip,
                         const std::function<void(const Module&, const Weakening&)>& visit);

/// The instruction with its neighbours, for a message.
std::string surroundings(const Kernel& kernel, const Weakening& weakening, const Target& chip);

} // namespace gemmery::test
