#pragma once

#include <gemmery/program.hpp>

namespace gemmery {

/// The unnamed on-chip result of `op`. Throws if its operands' shapes or types do not suit it.
Tensor result_of(const Program& program, const Op& op);

/// Throws unless a kernel can address the tensor, and for an output, unless no two elements overlap.
void check_layout(const Tensor& tensor);

void pack_row_major(Tensor& tensor);

} // namespace gemmery
