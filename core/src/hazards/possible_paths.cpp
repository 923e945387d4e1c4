// A node is copied for each set of answers with which it can be reached. Only the answers to questions
// that will be asked again are kept, so the copies flow together after the last branch that asks.

#include "possible_paths.hpp"

#include <algorithm>
#include <bitset>
#include <map>
#include <numeric>

namespace gemmery {
namespace {

/// Past these, answers are forgotten, which is safe but less exact.
constexpr std::size_t most_questions = 256;
constexpr std::size_t most_copies = 16;

using Questions = std::bitset<most_questions>;

struct Answers {
    Questions known;
    Questions yes;

    Answers only(const Questions& kept) const { return {known & kept, yes & kept}; }
    friend bool operator==(const Answers&, const Answers&) = default;
};

/// What a block does to the questions.
struct Effect {
    Questions spoils;
    Questions asks; ///< at most one, at its end
    bool taken_if = true;
};

std::vector<Effect> effects_of(const Kernel& kernel, std::span<const Condition> conditions) {
    std::map<std::uint32_t, std::vector<const Condition*>> askers;
    for (const Condition& condition : conditions)
        askers[condition.question].push_back(&condition);
    std::erase_if(askers, [](const auto& entry) { return entry.second.size() < 2; });

    std::vector<Effect> effects(kernel.blocks.size());
    std::vector<std::pair<Range, std::size_t>> inputs;
    std::size_t bit = 0;
    for (auto at = askers.begin(); at != askers.end() && bit < most_questions; ++at, ++bit) {
        for (const Condition* condition : at->second) {
            effects[condition->block].asks.set(bit);
            effects[condition->block].taken_if = condition->taken_if;
        }
        for (const Range input : at->second.front()->inputs)
            inputs.emplace_back(input, bit);
    }
    for (std::size_t block = 0; block < effects.size(); ++block)
        for (const Instruction& instruction : kernel.blocks[block].instructions)
            for (const Operand& operand : instruction.operands)
                if (operand.writes())
                    for (const auto& [input, question] : inputs)
                        if (input.overlaps(operand.range()))
                            effects[block].spoils.set(question);
    return effects;
}

class Splitter {
public:
    Splitter(const Kernel& kernel, const std::vector<FlowNode>& graph, std::span<const Condition> conditions)
        : kernel_(kernel), graph_(graph), effects_(effects_of(kernel, conditions)), wanted_(graph.size()),
          copies_(graph.size()) {}

    std::optional<std::vector<FlowNode>> split() {
        find_wanted();
        std::uint32_t followed = 0;
        for (std::uint32_t node = 0; node < graph_.size(); ++node) {
            if (graph_[node].entry)
                copy_for(node, {});
            for (; followed < result_.size(); ++followed)
                follow(followed);
        }
        return ruled_out_ ? std::optional(in_flow_order(result_)) : std::nullopt;
    }

private:
    struct Source {
        std::uint32_t node;
        Answers answers; ///< on entry
    };

    void find_wanted() {
        std::vector<std::uint32_t> stale(graph_.size());
        std::iota(stale.begin(), stale.end(), 0U);
        while (!stale.empty()) {
            const std::uint32_t node = stale.back();
            stale.pop_back();
            const Effect& effect = effects_[graph_[node].block];
            Questions wanted = effect.asks;
            for (const std::uint32_t to : graph_[node].successors)
                wanted |= wanted_[to];
            wanted &= ~effect.spoils;
            if (std::exchange(wanted_[node], wanted) != wanted)
                stale.insert(stale.end(), graph_[node].predecessors.begin(), graph_[node].predecessors.end());
        }
    }

    std::uint32_t copy_for(std::uint32_t node, const Answers& answers) {
        auto& copies = copies_[node];
        for (const std::uint32_t copy : copies)
            if (sources_[copy].answers == answers)
                return copy;
        if (copies.size() >= most_copies && answers.known.any())
            return copy_for(node, {});
        copies.push_back(static_cast<std::uint32_t>(result_.size()));
        result_.push_back({.block = graph_[node].block});
        sources_.push_back({node, answers});
        return copies.back();
    }

    bool is_target(std::uint32_t block, std::uint32_t to) const {
        return std::ranges::any_of(kernel_.blocks[block].instructions.back().operands, [&](const Operand& operand) {
            return operand.kind == Operand::Kind::block && operand.value() == to;
        });
    }

    void follow(std::uint32_t copy) {
        const Source source = sources_[copy];
        const std::uint32_t block = graph_[source.node].block;
        const Effect& effect = effects_[block];
        for (const std::uint32_t to : graph_[source.node].successors) {
            Answers answers = source.answers.only(~effect.spoils);
            const bool falls_through = graph_[to].block == block + 1;
            // A branch to the next block tells nothing.
            if (effect.asks.any() && !(falls_through && is_target(block, block + 1))) {
                const Questions yes = falls_through != effect.taken_if ? effect.asks : Questions{};
                if ((answers.known & effect.asks).any() && (answers.yes & effect.asks) != yes) {
                    ruled_out_ = true;
                    continue;
                }
                answers.known |= effect.asks;
                answers.yes |= yes;
            }
            const std::uint32_t next = copy_for(to, answers.only(wanted_[to]));
            result_[copy].successors.push_back(next);
        }
    }

    const Kernel& kernel_;
    const std::vector<FlowNode>& graph_;
    std::vector<Effect> effects_;                       ///< by block
    std::vector<Questions> wanted_;                     ///< by node: those that may be asked before they are spoilt
    std::vector<SmallVector<std::uint32_t, 2>> copies_; ///< by node
    std::vector<FlowNode> result_;
    std::vector<Source> sources_; ///< by copy
    bool ruled_out_ = false;
};

} // namespace

std::optional<std::vector<FlowNode>> possible_paths(const Kernel& kernel, const std::vector<FlowNode>& graph,
                                                    std::span<const Condition> conditions) {
    return Splitter(kernel, graph, conditions).split();
}

} // namespace gemmery
