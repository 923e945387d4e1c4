// A machine may have several HIP runtimes. Debian's, which comes with the headers that we build with, is too old
// to know our chips, and it owns the unversioned name on the library path. So a ROCm installation comes first.

#include "hip_library.hpp"

#include <gemmery/diagnostic.hpp>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <vector>

#include <dlfcn.h>
#include <link.h>

namespace gemmery {
namespace {

namespace fs = std::filesystem;

/// Newest first. The unversioned name may be any version, but none that is older than the last.
constexpr std::array names{"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so", "libamdhip64.so.5"};

/// Streams and pointers belong to one copy of the runtime, so the process's own must be used, whatever its suffix.
void add_loaded(std::vector<std::string>& candidates) {
    dl_iterate_phdr(
        [](dl_phdr_info* library, std::size_t /*size*/, void* found) {
            if (fs::path(library->dlpi_name).filename().native().starts_with("libamdhip64"))
                static_cast<std::vector<std::string>*>(found)->emplace_back(library->dlpi_name);
            return 0;
        },
        &candidates);
}

void add_installed(const fs::path& root, std::vector<std::string>& candidates) {
    for (const char* directory : {"lib", "lib64"})
        for (const char* name : names)
            if (std::error_code absent; fs::exists(root / directory / name, absent))
                candidates.push_back(root / directory / name);
}

std::string path_of(void* handle) {
    const link_map* library = nullptr;
    return dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&library)) == 0 ? library->l_name : "libamdhip64.so";
}

} // namespace

HipLibrary open_hip_library() {
    std::vector<std::string> candidates;
    add_loaded(candidates);
    if (const char* root = std::getenv("ROCM_PATH"); root != nullptr && *root != '\0')
        add_installed(root, candidates);
    add_installed("/opt/rocm", candidates);
    candidates.insert(candidates.end(), names.begin(), names.end());

    for (const std::string& candidate : candidates) {
        if (void* handle = dlopen(candidate.c_str(), RTLD_NOW))
            return {handle, path_of(handle)};
        // The message starts with a bare name only if the library path has no such file. One that is there but
        // broken is reported, since an older runtime in its place would fail for a misleading reason.
        const std::string reason = dlerror();
        if (fs::path(candidate).has_parent_path() || !reason.starts_with(candidate + ":"))
            throw Error(Status::incomplete, fmt::format("the HIP runtime {} does not load: {}", candidate, reason));
    }
    throw Error(Status::incomplete, "there is no GPU to run on: no HIP runtime (libamdhip64.so) is in $ROCM_PATH, in "
                                    "/opt/rocm or on the library path");
}

} // namespace gemmery
