#pragma once

#include <gemmery/core/run.hpp>

#include "support/support.hpp"

namespace gemmery::test {

/// The run matched the reference with no finding, and wrote off chip only its outputs, once.
inline void expect_right(const Program& program, const RunResult& result) {
    for (const Diagnostic& finding : result.findings)
        if (finding.severity == Severity::error)
            FAIL_CHECK(to_string(finding));
    CHECK(result.status == Status::ok);
    for (const Tensor& tensor : program.tensors) {
        if (!tensor.in_memory() || result.status != Status::ok)
            continue;
        INFO(tensor.name);
        const std::int64_t elements = tensor.shape[0].value * tensor.shape[1].value * tensor.shape[2].value;
        const std::uint64_t expected = tensor.kind == Tensor::Kind::output ? elements * bits_of(tensor.dtype) / 8 : 0;
        CHECK(result.traffic.at(tensor.name).written == expected);
    }
}

} // namespace gemmery::test
