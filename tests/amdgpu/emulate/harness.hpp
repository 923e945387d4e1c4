#pragma once

#include <gemmery/amdgpu/gpu_target.hpp>
#include <gemmery/executor.hpp>

#include <support/support.hpp>

#include <span>
#include <string>
#include <vector>

namespace gemmery::test {

using Words = std::vector<std::uint32_t>;

const amdgpu::Chip& chip();
/// The default first.
std::vector<int> wave_sizes();
/// Whether the target of this run is one of these.
bool is(std::initializer_list<std::string_view> names);

/// A code object from HIP source, by clang.
SourceFile compile_hip(const std::string& path, int wave_size, std::string_view flags);

struct Outcome {
    Execution execution;
    Words out;
    Traffic read;    ///< of `in`
    Traffic written; ///< of `out`

    /// The rule of its finding, or "none".
    std::string rule() const { return execution.findings.empty() ? "none" : execution.findings[0].rule; }
    std::string text() const { return execution.findings.empty() ? "" : to_string(execution.findings[0]); }
};

/// A launch of a kernel whose arguments are (const u32* in, u32* out, u32 n).
struct Trial {
    std::string kernel = "test";
    std::uint32_t groups = 1;
    std::uint32_t threads = 0; ///< 0 for one wave of the default size
    Words in = Words(256);
    std::uint32_t output_words = 256;
    std::uint32_t n = 0;
    std::uint32_t dynamic_lds = 0;
    ExecuteOptions options;
    const Executor* executor = target().executor();

    Outcome run(const SourceFile& image) const;
};

} // namespace gemmery::test
