#pragma once

#include "plan/cost.hpp"
#include "plan/parameters.hpp"

#include <optional>

namespace gemmery::amdgpu {

/// A product that is the only one in its kernel, and what the user set for it.
struct ProductRequest {
    const Machine& machine;
    const ProductProblem& problem;
    const Choices& choices;
    int epilogue_registers = 0; ///< that each element needs after the product
};

struct Candidate {
    ProductPlan product;
    Resources resources;
    Cost cost; ///< set by `choose`
};

/// The instructions for a product's types that agree with the choices. Refuses if there is none.
std::vector<const MatrixInstruction*> usable_instructions(const ProductRequest& request);

/// A tuning with these parts, and for the rest what the user set or else the fastest that could work.
Tuning preferred_tuning(const ProductRequest& request, const MatrixInstruction& matrix, const Tiling& tiling,
                        int depth);

/// Gives up buffers and prefetching that the user left open, until the tuning fits the chip.
/// If it never does, `faults` has those of the last attempt.
std::optional<Candidate> fit(const ProductRequest& request, Tuning tuning, Faults& faults);

} // namespace gemmery::amdgpu
