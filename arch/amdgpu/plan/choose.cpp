// Enumerate, compare, derive. Tilings are visited from the most promising, and a candidate is worked
// out in full only if its ideal cost could still earn it a place.

#include "plan/choose.hpp"

#include "plan/arithmetic.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <ranges>

namespace gemmery::amdgpu {
namespace {

constexpr int most_fragments = 8;

using Splits = SmallVector<int, 8>;

struct Option {
    double least = std::numeric_limits<double>::infinity(); ///< with any splits
    Floor floor;
    int instruction = 0;
    Tiling tiling;
};

/// Of the instructions with one side, only the first and fastest, unless the user's depth may need another.
std::vector<const MatrixInstruction*> worthwhile_instructions(const ProductRequest& request) {
    std::vector<const MatrixInstruction*> kept;
    for (const MatrixInstruction* matrix : usable_instructions(request)) {
        const auto outdoes = [&](const MatrixInstruction* other) {
            return other->m == matrix->m && other->k * matrix->clocks >= matrix->k * other->clocks &&
                   request.choices.depth.value_or(0) % least_depth(request.problem, *other) == 0;
        };
        if (std::ranges::none_of(kept, outdoes))
            kept.push_back(matrix);
    }
    return kept;
}

/// Smallest first.
std::vector<Tiling> tilings(const ProductRequest& request, const MatrixInstruction& matrix) {
    if (const std::optional<MatrixShape>& shape = request.choices.matrix)
        return {{matrix.m, shape->fragments, shape->waves}};
    const RegisterFacts& file = request.machine.chip.registers;
    std::vector<Tiling> all;
    for (const std::array<int, 2> waves : {std::array{2, 2}, {1, 4}, {4, 1}})
        for (int along0 = 1; along0 <= most_fragments; ++along0)
            for (int along1 = 1; along1 <= most_fragments; ++along1)
                if (along0 * along1 * matrix.d_layout.registers() < file.vgprs + file.agprs)
                    all.push_back({matrix.m, {along0, along1}, waves});
    return all;
}

/// From 64 bytes of K up.
SmallVector<int, 3> depths(const ProductRequest& request, const MatrixInstruction& matrix) {
    if (request.choices.depth)
        return {*request.choices.depth};
    const int bits = std::max(matrix.a_layout.bits, matrix.b_layout.bits);
    const int first = round_up(64 * 8 / bits, least_depth(request.problem, matrix));
    return {first, 2 * first, 4 * first};
}

class Search {
public:
    Search(const ProductRequest& request, std::size_t count) : request_(request), count_(count) {}

    /// What a candidate must beat.
    double bar() const {
        return leaders_.size() < count_ ? std::numeric_limits<double>::infinity() : leaders_.rbegin()->first;
    }

    void visit(const CostModel& model, const MatrixInstruction& matrix, const Option& option, int depth,
               const Splits& choices) {
        const Trip ideal = model.ideal_trip(option.tiling, depth);
        if (ideal.occupancy == 0)
            return;
        std::optional<Candidate> candidate;
        for (const int splits : choices) {
            if (model.at_least(option.floor, splits) >= bar() || model.cost(ideal, splits).clocks >= bar())
                continue;
            Faults faults(Faults::Detail::count);
            if (!candidate)
                candidate = fit(request_, preferred_tuning(request_, matrix, option.tiling, depth), faults);
            if (!candidate)
                return;
            candidate->product.tuning.splits = splits;
            candidate->cost = model.cost(model.trip(candidate->product, candidate->resources), splits);
            if (candidate->cost.clocks < bar())
                leaders_.emplace(candidate->cost.clocks, *candidate);
            if (leaders_.size() > count_)
                leaders_.erase(std::prev(leaders_.end()));
        }
    }

    std::vector<Candidate> leaders() const {
        const auto candidates = std::views::values(leaders_);
        return {candidates.begin(), candidates.end()};
    }

private:
    const ProductRequest& request_;
    std::size_t count_;
    std::multimap<double, Candidate> leaders_;
};

/// What stops the most modest candidate is the user's choices alone.
void explain_refusal(const ProductRequest& request, const MatrixInstruction& matrix) {
    Faults faults(Faults::Detail::explain);
    fit(request, preferred_tuning(request, matrix, tilings(request, matrix).at(0), depths(request, matrix)[0]), faults);
    faults.refuse_if_any();
}

} // namespace

std::vector<Candidate> choose(const ProductRequest& request, std::size_t count) {
    const std::vector<const MatrixInstruction*> instructions = worthwhile_instructions(request);
    const Splits splits = request.choices.splits ? Splits{*request.choices.splits} : Splits{1, 2, 3, 4, 8, 16, 32};
    std::vector<CostModel> models;
    std::vector<Option> options;
    for (int index = 0; index < std::ssize(instructions); ++index) {
        const CostModel& model = models.emplace_back(request.machine.timing, request.problem, *instructions[index]);
        const int shallowest = depths(request, *instructions[index])[0];
        for (const Tiling& tiling : tilings(request, *instructions[index])) {
            Option option{.floor = model.floor(tiling, shallowest), .instruction = index, .tiling = tiling};
            for (const int parts : splits)
                option.least = std::min(option.least, model.at_least(option.floor, parts));
            options.push_back(option);
        }
    }
    std::ranges::stable_sort(options, {}, &Option::least);

    Search search(request, count);
    for (const Option& option : options) {
        if (option.least >= search.bar())
            break;
        const MatrixInstruction& matrix = *instructions[option.instruction];
        for (const int depth : depths(request, matrix))
            search.visit(models[option.instruction], matrix, option, depth, splits);
    }
    std::vector<Candidate> leaders = search.leaders();
    if (leaders.empty())
        explain_refusal(request, *instructions.front());
    return leaders;
}

} // namespace gemmery::amdgpu
