#pragma once

#include "support/support.hpp"

namespace gemmery::test {

/// LLVM's binary tools must read, copy and strip the code object in this file without a warning.
inline void check_with_binary_tools(const std::string& path) {
    const ScratchDirectory directory;
    const CommandResult result =
        shell(fmt::format("(llvm-readelf-22 --all '{0}' > '{1}' && llvm-objcopy-22 '{0}' '{1}' && "
                          "llvm-strip-22 '{0}' -o '{1}') 2>&1",
                          path, directory.path("output")));
    CHECK(result.status == 0);
    CHECK(result.output == "");
}

} // namespace gemmery::test
