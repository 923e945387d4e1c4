#pragma once

#include <gemmery/target.hpp>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gemmery {

class Plugin;

/// Where the plugins and tables that came with this library are.
std::string bundled_plugin_directory();

/// What a capability table says about its chip, and what became of it.
struct Registration {
    std::string name;
    IsaTuple isa{};
    std::string plugin;
    std::string description;
    std::string table_path;
    bool in_all = false;
    bool registered = false;
    std::string reason; ///< why it was skipped, or which table on the path has taken its tuple
};

/// The chips whose tables lie in some directories. A table is read and its plugin loaded when first
/// needed, and a plugin is never unloaded. Any number of threads may use one registry.
class Registry {
public:
    /// Searches GEMMERY_PLUGIN_PATH, then beside the installed libraries.
    Registry();
    explicit Registry(const std::vector<std::string>& directories);

    bool supports(IsaTuple isa) const;
    /// By id, such as "gfx950:xnack-". Throws an Error that says why if it is not registered. Its status
    /// is bad_input, not unregistered, if a broken table overrides another: a caller must not skip that.
    std::shared_ptr<const Target> target(std::string_view id) const;
    std::shared_ptr<const Target> target(IsaTuple isa) const;

    /// The id of the target that a file names, if a plugin finds one in it.
    std::optional<std::string> identify(const SourceFile& file) const;
    /// The names that `--target all` stands for, whether they are registered or not.
    std::vector<std::string> all() const;
    /// Every table, in the order of the path. It loads every plugin.
    std::vector<Registration> list() const;
    /// The paths of all tables and plugins on the path. It reads none of them.
    std::vector<std::string> files() const;
    /// The table of a registered target with all that it extends merged in, manifest keys included.
    Value table(std::string_view name) const;
    /// The plugin that serves a registered target.
    std::shared_ptr<const Plugin> plugin(std::string_view name) const;

private:
    struct State;
    std::shared_ptr<State> state_;
};

} // namespace gemmery
