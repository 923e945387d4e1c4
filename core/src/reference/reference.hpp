#pragma once

// The reference computes in double precision, and carries with each value a bound on how far a
// right kernel may be from it. Where arithmetic is exact in any order, the bound stays 0.

#include <gemmery/program.hpp>

#include <cstddef>
#include <functional>
#include <vector>

namespace gemmery::reference {

/// A batch of row-major matrices.
struct Values {
    std::array<std::size_t, 3> shape{1, 1, 1};
    std::vector<double> values;
    std::vector<double> bounds; ///< empty if all are 0

    static Values shaped_like(const Tensor& tensor);
    double bound(std::size_t index) const { return bounds.empty() ? 0 : bounds[index]; }
    void set(std::size_t index, double value, double bound);
    std::size_t columns() const { return shape[column_axis]; }
    /// Where a row starts. An axis of extent 1 is repeated.
    std::size_t row_start(std::size_t batch, std::size_t row) const {
        return ((shape[batch_axis] == 1 ? 0 : batch) * shape[row_axis] + (shape[row_axis] == 1 ? 0 : row)) * columns();
    }
};

struct Options {
    /// With random inputs, the rounding errors of a sum grow with the root of its length.
    bool random_inputs = false;
    unsigned threads = 0;

    /// The most roundings' worth of error in a sum of `terms` terms.
    double roundings(std::size_t terms) const;
};

/// Takes the inputs by TensorId, and hands over each output as it is before it is rounded to its type.
void evaluate(const Program& program, std::vector<Values> tensors, const Options& options,
              const std::function<void(const Tensor&, const Values&)>& deliver);

/// The most by which rounding to a float type changes a number, relative to it.
double unit_roundoff(DType type);

/// The product of two batches of matrices, summed in `compute`. Either batch may be of one.
Values product(const Values& a, const Values& b, DType compute, const Options& options);

/// An operation other than a product, in `compute`. With one operand, `b` is `a`.
void apply(OpKind kind, const Values& a, const Values& b, DType compute, const Options& options, Values& out);

/// The low 32 bits of a whole number, as integer arithmetic leaves them.
inline double wrapped(double whole) { return static_cast<std::int32_t>(static_cast<std::int64_t>(whole)); }

} // namespace gemmery::reference
