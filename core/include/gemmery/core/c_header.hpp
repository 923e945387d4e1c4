#pragma once

#include <gemmery/launch.hpp>

#include <string>
#include <string_view>

namespace gemmery {

/// A C header that holds `image` and all that a host needs in order to launch it at any size. Its names
/// start with `prefix`, in which anything but letters and digits becomes an underscore.
std::string c_header(std::string_view prefix, std::string_view target, const Program& program,
                     const LaunchRecipe& recipe, std::string_view image);

} // namespace gemmery
