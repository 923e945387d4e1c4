#include "registry/loader.hpp"

#include <gemmery/core/registry.hpp>

#define BOOST_DLL_USE_STD_FS
#include <boost/dll/runtime_symbol_info.hpp>
#include <boost/dll/shared_library.hpp>

#include <cstring>
#include <fstream>

#include <link.h>

namespace gemmery {
namespace {

namespace fs = std::filesystem;

constexpr const char* entry_symbol = "gemmery_plugin";

/// The system's loader maps a truncated file without complaint, and the process dies on touching it.
void require_whole(const fs::path& file) {
    std::ifstream stream(file, std::ios::binary);
    const auto read = [&](auto& record) { return !!stream.read(reinterpret_cast<char*>(&record), sizeof record); };
    ElfW(Ehdr) header{};
    if (!read(header) || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        throw bad_input("{} is truncated or is not a shared library", file.string());
    const std::uint64_t size = fs::file_size(file);
    bool whole = header.e_shoff + std::uint64_t{header.e_shnum} * header.e_shentsize <= size;
    stream.seekg(static_cast<std::streamoff>(header.e_phoff));
    for (int i = 0; whole && i < header.e_phnum; ++i) {
        ElfW(Phdr) segment{};
        whole = read(segment) && segment.p_offset + segment.p_filesz <= size;
    }
    if (!whole)
        throw bad_input("{} is truncated", file.string());
}

} // namespace

std::string bundled_plugin_directory() {
    return (boost::dll::this_line_location().parent_path() / "gemmery/plugins").lexically_normal();
}

std::shared_ptr<const Plugin> load_plugin(const fs::path& file) {
    require_whole(file);
    // Plans, observers and exceptions can all outlive the registry, and each points into the module.
    constexpr auto keep_loaded = static_cast<boost::dll::load_mode::type>(RTLD_NODELETE);
    const boost::dll::shared_library module(file, boost::dll::load_mode::rtld_now | keep_loaded);
    if (!module.has(entry_symbol))
        throw bad_input("{} lacks the symbol {}; add GEMMERY_PLUGIN(YourClass)", file.string(), entry_symbol);
    const auto& entry = module.get<const GemmeryPluginEntry>(entry_symbol);
    if (entry.interface_version != plugin_interface_version)
        throw bad_input("{} has interface version {}, not {}; rebuild it against this SDK", file.string(),
                        entry.interface_version, plugin_interface_version);
    if (std::string_view(entry.cxx_abi) != GEMMERY_CXX_ABI)
        throw bad_input("{} has the C++ ABI '{}', not '{}'; rebuild it with that standard library", file.string(),
                        entry.cxx_abi, GEMMERY_CXX_ABI);
    std::shared_ptr<const Plugin> plugin(entry.create());
    if (!plugin)
        throw bad_input("{} made no plugin", file.string());
    return plugin;
}

} // namespace gemmery
