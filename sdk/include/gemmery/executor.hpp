#pragma once

#include <gemmery/codec.hpp>
#include <gemmery/diagnostic.hpp>
#include <gemmery/kernel_launch.hpp>
#include <gemmery/memory.hpp>
#include <gemmery/value.hpp>

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace gemmery {

/// One instruction, as it was executed.
struct TraceStep {
    std::uint32_t offset = 0; ///< bytes from the kernel's start
    std::uint32_t line = 0;   ///< in text; 0 in a binary
    /// Each lane's address in shared memory, or ~0 if it is inactive. Empty unless the instruction moves data between
    /// that memory and registers. For an instruction with two accesses, such as `ds_read2_b32`, it is their common
    /// base.
    std::span<const std::uint32_t> shared_addresses;
    /// The address of each access to off-chip memory, which moves `global_bytes`. Empty for scalar loads.
    std::span<const std::uint64_t> global_addresses;
    std::uint32_t global_bytes = 0;
    std::uint64_t workgroup = 0;
    int wave = 0;
    /// The wave's scalar registers after the instruction. The tracer may change them.
    std::span<std::uint32_t> scalars;
};

struct ExecuteOptions {
    unsigned threads = 0; ///< 0: one for each core
    /// Called from one thread at a time, with the work done and the total.
    std::function<void(std::uint64_t, std::uint64_t)> progress;
    /// A workgroup that issues more instructions than this is taken to loop for ever.
    std::uint64_t max_instructions = 200'000'000;
    /// The workgroups of a cluster, for a kernel that leaves this to its launch.
    std::optional<std::array<std::uint32_t, 3>> cluster;
    /// Rules whose violations are ignored: execution continues, as it would on the hardware.
    std::vector<std::string> disabled;
    /// If set, it is called for each instruction, and may return false to abandon that workgroup. A traced launch runs
    /// on the calling thread alone. Buffers without storage get none: they read as zeros, and stores are dropped.
    std::function<bool(const TraceStep&)> trace;
    /// With `trace`, only `traced_workgroups` run: numbers 0, `traced_stride`, 2 * `traced_stride` and so on.
    std::uint64_t traced_workgroups = 1;
    std::uint64_t traced_stride = 1;
};

struct Execution {
    Status status = Status::ok;
    std::vector<Diagnostic> findings;
    Value statistics = Value::table();
};

/// Runs kernels on the CPU. It may be called from many threads at once, each with its own Memory.
class Executor {
public:
    virtual ~Executor() = default;

    /// Runs one launch of a kernel in `image`, such as Codec::encode wrote, and adds to the buffers'
    /// traffic. A fault of the kernel is a finding; only bad input throws.
    virtual Execution execute(const SourceFile& image, const Launch& launch, Memory& memory,
                              const ExecuteOptions& options) const = 0;

    /// The names of the kernels that can be launched, if the executor can tell.
    virtual std::vector<std::string> kernels(const SourceFile& /*image*/) const { return {}; }

    /// The arguments that a caller passes to a kernel, if the image describes them.
    virtual std::optional<std::vector<ArgumentSlot>> parameters(const SourceFile& /*image*/,
                                                                std::string_view /*kernel*/) const {
        return std::nullopt;
    }
};

} // namespace gemmery
