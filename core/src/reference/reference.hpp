#pragma once

// The reference computes in double precision, and carries with each value how far a right kernel
// may be from it. Where arithmetic is exact in any order, that stays 0.

#include "reference/number.hpp"

#include <gemmery/program.hpp>

#include <cstddef>
#include <functional>
#include <vector>

namespace gemmery::reference {

/// A batch of row-major matrices.
struct Values {
    std::array<std::size_t, 3> shape{1, 1, 1};
    std::vector<double> values;
    /// The parts of each value's Uncertainty. Each is empty if it would hold only zeros.
    std::vector<double> limits;
    std::vector<double> noise;

    static Values shaped_like(const Tensor& tensor);
    bool is_exact() const { return limits.empty() && noise.empty(); }
    Number operator[](std::size_t index) const {
        return {values[index], {limits.empty() ? 0 : limits[index], noise.empty() ? 0 : noise[index]}};
    }
    void set(std::size_t index, Number number) {
        if (!number.is_bounded())
            number = unbounded;
        values[index] = number.value;
        set_part(limits, index, number.error.limit);
        set_part(noise, index, number.error.noise);
    }
    std::size_t columns() const { return shape[column_axis]; }
    /// Where a row starts. An axis of extent 1 is repeated.
    std::size_t row_start(std::size_t batch, std::size_t row) const {
        return ((shape[batch_axis] == 1 ? 0 : batch) * shape[row_axis] + (shape[row_axis] == 1 ? 0 : row)) * columns();
    }

private:
    void set_part(std::vector<double>& part, std::size_t index, double amount) const {
        if (part.empty() && amount != 0)
            part.resize(values.size());
        if (!part.empty())
            part[index] = amount;
    }
};

struct Options {
    /// Assumes that rounding errors never cancel. Otherwise they grow with the root of a sum's length.
    bool worst_case = false;
    bool inexact_matrix_units = false;
    unsigned threads = 0;

    /// The most roundings' worth of error in a sum of `terms` terms.
    double roundings(std::size_t terms) const;
};

/// Gets an output as it is before rounding to its type, and returns what the kernel stored. Later
/// operations go on from that, as later kernels do.
using Deliver = std::function<Values(const Tensor&, const Values&)>;

/// Takes the inputs by TensorId.
void evaluate(const Program& program, std::vector<Values> tensors, const Options& options, const Deliver& deliver);

struct Factor {
    Values matrix;
    DType type = DType::f32; ///< the narrowest in which it may enter the product
    /// It is an input, so its signs are taken to be independent of the other factor's errors.
    bool is_input = false;
};

/// The product of two batches of matrices, summed in `compute`. Either batch may be of one.
Values product(const Factor& a, const Factor& b, DType compute, const Options& options);

/// The plain product, with no uncertainty.
Values multiply(const Values& a, const Values& b, unsigned threads);

/// An operation other than a product, in `compute`. With one operand, `b` is `a`.
void apply(OpKind kind, const Values& a, const Values& b, DType compute, const Options& options, Values& out);

} // namespace gemmery::reference
