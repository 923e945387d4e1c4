#pragma once

#include <gemmery/core/run.hpp>

#include "support/support.hpp"

#include <algorithm>

namespace gemmery::test {

/// The only finding is that a match proves little, as for x - x, or for a single small value.
inline bool is_only_inconclusive(const RunResult& result) {
    return result.status == Status::incomplete && result.comparison.inconclusive &&
           std::ranges::all_of(result.findings,
                               [](const Diagnostic& finding) { return finding.rule == "inconclusive"; });
}

/// The run matched the reference with no error, and wrote off chip only its outputs, once. A drawn
/// program may be inconclusive; this returns whether it was not.
inline bool expect_match(const Program& program, const RunResult& result) {
    const bool matched = result.status == Status::ok || is_only_inconclusive(result);
    for (const Diagnostic& finding : result.findings)
        if (finding.severity == Severity::error)
            FAIL_CHECK(to_string(finding));
    CHECK(matched);
    for (const Tensor& tensor : program.tensors) {
        if (!tensor.in_memory() || !matched)
            continue;
        INFO(tensor.name);
        const std::int64_t elements = tensor.shape[0].value * tensor.shape[1].value * tensor.shape[2].value;
        const std::uint64_t expected = tensor.kind == Tensor::Kind::output ? elements * bits_of(tensor.dtype) / 8 : 0;
        CHECK(result.traffic.at(tensor.name).written == expected);
    }
    return result.status == Status::ok;
}

inline void expect_right(const Program& program, const RunResult& result) { CHECK(expect_match(program, result)); }

} // namespace gemmery::test
