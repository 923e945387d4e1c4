#include "plan/choose.hpp"

#include "plan/arithmetic.hpp"

#include <algorithm>

namespace gemmery::amdgpu {
namespace {

/// Smallest first.
std::vector<Tiling> tilings(const Choices& choices, int side) {
    if (choices.matrix)
        return {{side, choices.matrix->fragments, choices.matrix->waves}};
    std::vector<Tiling> all;
    for (const std::array<int, 2> waves : {std::array{2, 2}, {1, 4}, {4, 1}})
        for (const int along0 : {1, 2, 4, 8})
            for (const int along1 : {1, 2, 4, 8})
                all.push_back({side, {along0, along1}, waves});
    return all;
}

std::vector<int> depths(const ProductRequest& request, const MatrixInstruction& matrix) {
    if (request.choices.depth)
        return {*request.choices.depth};
    const int bits = std::max(matrix.a_layout.bits, matrix.b_layout.bits);
    const int first = round_up(64 * 8 / bits, least_depth(request.problem, matrix));
    return {first, 2 * first};
}

} // namespace

std::vector<Candidate> choose(const ProductRequest& request, std::size_t count) {
    const std::vector<const MatrixInstruction*> instructions = usable_instructions(request);
    std::vector<Candidate> leaders;
    const auto consider = [&](const Candidate& candidate) {
        const auto clocks = [](const Candidate& leader) { return leader.cost.clocks; };
        leaders.insert(std::ranges::upper_bound(leaders, candidate.cost.clocks, {}, clocks), candidate);
        leaders.resize(std::min(leaders.size(), count));
    };
    for (const MatrixInstruction* matrix : instructions)
        for (const Tiling& tiling : tilings(request.choices, matrix->m))
            for (const int depth : depths(request, *matrix)) {
                Faults faults(Faults::Detail::count);
                if (const auto candidate = fit(request, preferred_tuning(request, *matrix, tiling, depth), faults))
                    consider(*candidate);
            }
    if (leaders.empty()) {
        // What stops the most modest candidate is the user's choices alone.
        const MatrixInstruction& matrix = *instructions.front();
        const Tiling tiling = tilings(request.choices, matrix.m).front();
        Faults faults(Faults::Detail::explain);
        fit(request, preferred_tuning(request, matrix, tiling, depths(request, matrix).front()), faults);
        faults.refuse_if_any();
    }
    return leaders;
}

} // namespace gemmery::amdgpu
