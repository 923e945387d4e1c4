// After a page fault, the hardware replays a whole run of adjacent memory instructions. So nothing in a run may
// overwrite a source of the run, and an instruction that cannot be repeated must start a run of its own.

#include "context.hpp"

#include "isa/code_object.hpp"

namespace gemmery::amdgpu {
namespace {

struct ReplayProfile {
    std::uint8_t groups = 0;
    bool may_overwrite = false;
    bool disputed = false;
    bool only_writes = false;
    bool must_lead = false;
    bool bars_must_lead = false;
    bool cannot_end = false;
    bool passed_over = false;
    bool sets_mode = false;
};

struct ReplayRules {
    ReplayRules(HazardContext& context, const Value& table)
        : overwrite_rule(context.add_rule("replay-source")),
          order_rule(context.add_rule("replay-order", Severity::warning)),
          filler(context.chip.isa(), table["filler"].text()), unless(context.read_mode(table, "unless")),
          profiles(context.chip.isa(), context.classes,
                   [this](const Subject& subject, ReplayProfile& profile) { describe(subject, profile); }) {
        table.expect_keys({"feature", "unless", "groups", "may_overwrite", "disputed", "must_lead", "not_after",
                           "cannot_end", "passed_over", "filler"});
        if (const Value* feature = table.find("feature")) {
            const auto has = [&](char sign) {
                return context.chip.processor.find(feature->text() + sign) != std::string::npos;
            };
            enabled = !has('-');
            certain = has('+');
            // If the target id has neither xnack+ nor xnack-, replay happens only if the user has enabled it.
            overwrite_rule.severity = certain ? Severity::error : Severity::note;
        }
        if (table["groups"].items().size() > 8)
            throw bad_input(table.place(), "there can be at most 8 kinds of replay group");
        for (const Value& group : table["groups"].items())
            groups.push_back(context.classes.read(group, profiles.tests));
        may_overwrite = context.classes.read(table, "may_overwrite", profiles.tests);
        disputed = context.classes.read(table, "disputed", profiles.tests);
        cannot_end = context.classes.read(table, "cannot_end", profiles.tests);
        passed_over = context.classes.read(table, "passed_over", profiles.tests);
        if (table.find("cannot_end") != nullptr)
            end_rule = context.add_rule("replay-end", Severity::note);
        must_lead = context.classes.read(table["must_lead"], profiles.tests);
        not_after = context.classes.read(table["not_after"], profiles.tests);
    }

    bool concern(const Kernel& /*kernel*/) const { return enabled; }

    void describe(const Subject& subject, ReplayProfile& profile) const {
        profile = {.may_overwrite = may_overwrite(subject),
                   .disputed = disputed(subject),
                   .only_writes = subject.info.loads && !subject.info.stores,
                   .must_lead = certain && must_lead(subject),
                   .bars_must_lead = not_after(subject),
                   .cannot_end = cannot_end(subject),
                   .passed_over = passed_over(subject),
                   .sets_mode = RegisterWrite::is_done_by(subject.info)};
        for (std::size_t index = 0; index < groups.size(); ++index)
            profile.groups |= groups[index](subject) ? 1U << index : 0;
    }

    Rule overwrite_rule;
    Rule order_rule;
    Rule end_rule;
    Snippet filler;
    std::uint8_t unless; ///< the bit of the mode in which these rules do not apply
    bool enabled = true;
    bool certain = true; ///< otherwise the code may run with or without replay
    std::vector<Selector> groups;
    Selector may_overwrite;
    Selector disputed; ///< for these, overwriting a source is only a warning
    Selector must_lead;
    Selector not_after;
    Selector cannot_end;  ///< must not directly follow a run, since they do not wait for it
    Selector passed_over; ///< these neither join a run nor end it
    Profiles<ReplayProfile> profiles;
};

struct MemoryRun {
    std::uint8_t groups = 0; ///< 0 if no run is open, and then only `modes` is valid
    bool has_results = false;
    bool bars_must_lead = false;
    Units clobbered; ///< a source that the run has overwritten, which is harmless until the run grows
    UnitSet sources;
    OriginId last = OriginId::none;
    ModeState modes;

    void join(const MemoryRun& other) {
        ModeState both = modes;
        both.join(other.modes);
        if (groups == 0) {
            *this = other;
        } else if (other.groups != 0) {
            groups |= other.groups;
            has_results |= other.has_results;
            bars_must_lead |= other.bars_must_lead;
            clobbered = std::max(clobbered, other.clobbered);
            sources.add(other.sources);
        }
        modes = both;
    }
    friend bool operator==(const MemoryRun& a, const MemoryRun& b) {
        return a.modes == b.modes && a.groups == b.groups &&
               (a.groups == 0 || (a.has_results == b.has_results && a.bars_must_lead == b.bars_must_lead &&
                                  a.clobbered == b.clobbered && a.sources == b.sources));
    }
};

bool is_source(const Operand& operand, const ReplayProfile& profile) {
    return operand.reads() && !(operand.writes() && profile.only_writes);
}

class ReplayObserver final : public StateObserver<ReplayObserver, MemoryRun> {
public:
    ReplayObserver(const HazardContext& context, const ReplayRules& rules, const Kernel& kernel)
        : StateObserver(context), rules_(rules), knows_mode_(kernel.attributes.find(attribute::function) == nullptr) {}

    std::string_view name() const override { return "replay"; }
    bool targets(const Instruction& instruction) const override { return rules_.profiles.of(instruction).groups != 0; }

    Verdict peek(const Instruction& instruction) const override {
        Verdict verdict;
        if (state_.groups == 0)
            return verdict;
        const ReplayProfile& profile = rules_.profiles.of(instruction);
        const auto report = [&](Rule rule, std::string_view what) {
            verdict.hazards.push_back({rule.name,
                                       rule.severity,
                                       explains_ ? explain(instruction, profile, what) : "",
                                       state_.last,
                                       {rules_.filler.get()}});
        };
        if (profile.cannot_end && knows_mode_)
            report(rules_.end_rule, "without waiting for it");
        if ((profile.groups & state_.groups) == 0)
            return verdict;
        if (const Units units = clobbered_source(instruction, profile); state_.has_results && !units.empty())
            report({rules_.overwrite_rule.name, profile.disputed ? Severity::warning : rules_.overwrite_rule.severity},
                   fmt::format("that overwrites its own source {}", to_string(units)));
        else if (profile.must_lead && state_.bars_must_lead)
            report(rules_.order_rule, "whose memory it may change");
        return verdict;
    }

    void observe(const Instruction& instruction) override {
        const ReplayProfile& profile = rules_.profiles.of(instruction);
        if (profile.sets_mode)
            context_.update(state_.modes, instruction);
        if (profile.passed_over)
            return;
        if (profile.groups == 0 || (rules_.unless & ~state_.modes.maybe_off) != 0) {
            state_.groups = 0;
            return;
        }
        // An instruction with an unmended fault starts a new run, so that the fault is reported once.
        if ((profile.groups & state_.groups) == 0 || (profile.must_lead && state_.bars_must_lead) ||
            (state_.has_results && !clobbered_source(instruction, profile).empty()))
            state_ = {.groups = profile.groups, .modes = state_.modes};
        state_.clobbered = clobbered_source(instruction, profile);
        state_.bars_must_lead |= profile.bars_must_lead;
        state_.last = instruction.origin;
        for (const Operand& operand : instruction.operands) {
            state_.has_results |= operand.writes() && !Units::of(operand).is_tag() && !Units::of(operand).empty();
            if (is_source(operand, profile))
                state_.sources.add(Units::of(operand));
        }
    }

private:
    std::string explain(const Instruction& instruction, const ReplayProfile& profile, std::string_view what) const {
        return fmt::format("{} {} a run of memory instructions {}, so a page fault could not be replayed",
                           context_.mnemonic(instruction.opcode), profile.groups != 0 ? "extends" : "follows", what);
    }

    /// A source that the run, with this instruction added, overwrites.
    Units clobbered_source(const Instruction& instruction, const ReplayProfile& profile) const {
        if (!state_.clobbered.empty() || profile.may_overwrite)
            return state_.clobbered;
        for (const Operand& result : instruction.operands) {
            const Units units = Units::of(result);
            const auto overlaps = [&](const Operand& operand) {
                return is_source(operand, profile) && Units::of(operand).overlaps(units);
            };
            if (result.writes() && !units.is_tag() &&
                (state_.sources.overlaps(units) || std::ranges::any_of(instruction.operands, overlaps)))
                return units;
        }
        return {};
    }

    const ReplayRules& rules_;
    bool knows_mode_; ///< a function runs in the mode of its callers
};

} // namespace

std::unique_ptr<Mechanism> read_replay(HazardContext& context, const Value& table) {
    return std::make_unique<MechanismOf<ReplayRules, ReplayObserver>>(context, table);
}

} // namespace gemmery::amdgpu
