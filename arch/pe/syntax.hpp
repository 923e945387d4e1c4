#pragma once

// What the printer, the reader and the planner must agree on.

#include <gemmery/launch.hpp>

#include <algorithm>
#include <array>
#include <string_view>

namespace gemmery::pe {

inline constexpr std::string_view target_directive = ".pe_target";

struct ArgumentKind {
    std::string_view name;
    ArgumentType type;
    std::uint32_t size;
};

inline constexpr std::array<ArgumentKind, 4> argument_kinds{{{"buffer", ArgumentType::buffer, 8},
                                                             {"f32", ArgumentType::f32, 4},
                                                             {"f64", ArgumentType::f64, 8},
                                                             {"i32", ArgumentType::i32, 4}}};

/// The slot of the argument that follows `earlier`, aligned to its size.
inline ArgumentSlot next_slot(const ArgumentSlot* earlier, std::string name, ArgumentType type) {
    const std::uint32_t size = std::ranges::find(argument_kinds, type, &ArgumentKind::type)->size;
    const std::uint32_t end = earlier != nullptr ? earlier->offset + earlier->size : 0;
    return {std::move(name), type, (end + size - 1) / size * size, size};
}

} // namespace gemmery::pe
