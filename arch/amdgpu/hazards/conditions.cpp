#include "conditions.hpp"

#include <gemmery/amdgpu/operands.hpp>
#include <gemmery/text.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <ranges>

namespace gemmery::amdgpu {
namespace {

/// A comparison in a form that it shares with its opposite.
struct Question {
    std::string text;
    bool negated = false;
    SmallVector<Range, 2> inputs;
};

bool writes(const Instruction& instruction, Range range) {
    return std::ranges::any_of(instruction.operands, [&](const Operand& operand) {
        return operand.writes() && operand.range().overlaps(range);
    });
}

std::optional<Question> question_of(const Instruction& comparison, std::string_view mnemonic) {
    constexpr std::array<std::pair<std::string_view, std::string_view>, 3> opposites{
        {{"lg", "eq"}, {"ge", "lt"}, {"le", "gt"}}};
    const auto words = split(mnemonic, "_"); // such as s, cmp, lg, u32
    if (words.size() != 4 || (words[1] != "cmp" && words[1] != "cmpk") || words[3].starts_with('f'))
        return std::nullopt;
    Question question;
    std::string_view relation = words[2];
    for (const auto& [negative, positive] : opposites)
        if (relation == negative) {
            relation = positive;
            question.negated = true;
        }
    // The sign matters to an order, and to a constant that is widened.
    const bool signless = relation == "eq" && words[1] == "cmp";
    question.text = fmt::format("{} {} {}", words[1], relation, words[3].substr(signless ? 1 : 0));
    for (const Operand& operand : comparison.operands) {
        if (!operand.is_range()) {
            question.text += fmt::format(" {}", operand.value());
        } else if (operand.role != role::implicit) {
            const Range range = operand.range();
            if (range.space != space::sgpr || range.id != VirtualId::none)
                return std::nullopt;
            question.text += fmt::format(" s{}", range.first);
            question.inputs.push_back(range);
        }
    }
    return question;
}

/// What SCC answers at the end of a block.
std::optional<Question> last_question(const Block& block, const Isa& isa) {
    const auto code = std::views::reverse(block.instructions);
    const auto comparison = std::ranges::find_if(code, [](const Instruction& each) { return writes(each, scc); });
    if (comparison == code.end())
        return std::nullopt;
    std::optional<Question> question = question_of(*comparison, isa.info(comparison->opcode).mnemonic);
    const auto spoils = [&](const Instruction& later) {
        return isa.info(later.opcode).mnemonic.starts_with("s_setreg_") || // SCC is a bit of a hardware register
               std::ranges::any_of(question->inputs, [&](Range input) { return writes(later, input); });
    };
    return question && std::none_of(code.begin(), comparison, spoils) ? question : std::nullopt;
}

/// Whether it writes an SGPR that its operands do not name.
bool writes_indirectly(std::string_view mnemonic) {
    return mnemonic.starts_with("s_movreld") || mnemonic.starts_with("s_movrelsd");
}

} // namespace

std::vector<Condition> scalar_conditions(const Kernel& kernel, const Isa& isa) {
    std::vector<Condition> conditions;
    std::map<std::string, std::uint32_t> numbers;
    for (std::uint32_t index = 0; index < kernel.blocks.size(); ++index) {
        const Block& block = kernel.blocks[index];
        std::string_view last;
        for (const Instruction& instruction : block.instructions) {
            last = isa.info(instruction.opcode).mnemonic;
            if (writes_indirectly(last))
                return {};
        }
        if (!last.starts_with("s_cbranch_scc"))
            continue;
        if (const std::optional<Question> question = last_question(block, isa))
            conditions.push_back({index, numbers.try_emplace(question->text, numbers.size()).first->second,
                                  last.ends_with('1') != question->negated, question->inputs});
    }
    return conditions;
}

} // namespace gemmery::amdgpu
