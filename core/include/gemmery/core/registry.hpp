#pragma once

#include <gemmery/target.hpp>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace gemmery {

/// The chips whose tables lie in some directories. A plugin is loaded when first needed, and stays
/// loaded while anything that it made is alive. Any number of threads may use one registry.
class Registry {
public:
    /// Searches GEMMERY_PLUGIN_PATH, then beside the installed libraries.
    Registry();
    explicit Registry(std::vector<std::string> directories);

    bool supports(IsaTuple isa) const;
    /// By id, such as "gfx950:xnack-". Throws an Error that says why if it is not registered.
    std::shared_ptr<const Target> target(std::string_view id) const;
    std::shared_ptr<const Target> target(IsaTuple isa) const;

private:
    struct State;
    std::shared_ptr<State> state_;
};

} // namespace gemmery
