#pragma once

#include <gemmery/core/run.hpp>

namespace gemmery {

/// Random values for a program's inputs, at the scales of a trained model: activations of about 1, and
/// weights that keep a product's result near 1 too. Activations and softmaxes then work where they
/// differ from each other, and narrow outputs do not saturate.
class InputDrawer {
public:
    InputDrawer(const Program& program, const RunOptions& options);

    /// Row-major, and not yet rounded to the tensor's type. They depend only on the seed, the name and the scale.
    std::vector<double> draw(TensorId input) const;

private:
    /// So that the product's result has the standard deviation `wanted`.
    void scale_factors(const Op& product, double wanted);
    std::optional<double> fixed_range(DType type) const;
    double deviation(TensorId id) const;

    const Program& program_;
    const RunOptions& options_;
    std::map<TensorId, double> deviations_; ///< of the inputs that a product has scaled
};

} // namespace gemmery
