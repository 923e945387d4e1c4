#pragma once

#include <gemmery/plugin.hpp>

#include <filesystem>
#include <memory>

namespace gemmery {

/// Throws an Error with the reason if the file is not a plugin for this build of the SDK.
std::shared_ptr<const Plugin> load_plugin(const std::filesystem::path& file);

} // namespace gemmery
