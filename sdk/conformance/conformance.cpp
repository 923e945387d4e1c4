#include <gemmery/conformance.hpp>

#include "parts.hpp"

#include <gemmery/core/allocate.hpp>
#include <gemmery/core/check.hpp>
#include <gemmery/core/json.hpp>
#include <gemmery/core/parallel.hpp>
#include <gemmery/core/run.hpp>

#include <algorithm>

namespace gemmery::conformance {
namespace {

constexpr std::size_t plans_per_job = 3;
constexpr unsigned threads = 4;

/// Runs one check, which returns a line on what it tried. A part that the target lacks is a skip.
template <typename Check> Outcome attempt(std::string_view name, Check check) {
    try {
        return {name, Result::passed, check()};
    } catch (const Error& error) {
        return {name, error.status() == Status::incomplete ? Result::skipped : Result::failed, error.what()};
    } catch (const std::exception& error) {
        return {name, Result::failed, error.what()};
    }
}

template <typename Check> void each_job(std::span<const Job> jobs, Check check) {
    for (const Job& job : jobs) {
        try {
            check(job.program);
        } catch (const std::exception& error) {
            throw std::runtime_error(fmt::format("{} (job: {})", error.what(), job.name));
        }
    }
}

void require_strict_table(const Plugin& plugin, Capabilities capabilities) {
    capabilities.table.set("misspelt_key", 1);
    try {
        plugin.make_target(std::move(capabilities));
    } catch (const Error&) {
        return;
    }
    require(false, "a table with an unknown key was accepted; start make_target with Value::expect_keys");
}

bool accepts(const Target& target, const Program& program) {
    try {
        require(plan(target, program) != nullptr, "the planner returned no plan; to refuse, throw an Error");
        return true;
    } catch (const Error& refusal) {
        require(refusal.status() == Status::bad_input && *refusal.what() != '\0',
                "a refusal must be an Error with Status::bad_input and a reason");
        return false;
    }
}

void check_plan(const Target& target, const Program& program, const Plan& plan) {
    const Value description = plan.describe();
    for (const char* key : {"parameters", "operands", "resources"})
        require(description.find(key) != nullptr, "Plan::describe lacks '{}'", key);
    const Module module = generate(target, plan);
    const std::vector<Launch> launches = resolve(plan.launches(), program);
    require(!launches.empty(), "the plan has no launch");
    for (const Launch& launch : launches)
        require(std::ranges::count(module.kernels, launch.kernel, &Kernel::name) == 1,
                "the plan launches '{}', but lowering does not give one kernel of that name", launch.kernel);
}

/// All that a compilation decided, with no need for a codec.
std::string fingerprint(const Target& target, const Program& program) {
    const Compiled compiled = compile(target, program);
    std::string text = to_json(compiled.plan->describe()) + to_json(launch_file(target, program, compiled));
    for (const Kernel& kernel : compiled.module.kernels)
        for (const Block& block : kernel.blocks)
            for (const Instruction& instruction : block.instructions) {
                text += fmt::format("\n{}", static_cast<std::uint32_t>(instruction.opcode));
                for (const Operand& operand : instruction.operands)
                    text += fmt::format(" {}", operand.value());
            }
    return target.codec() != nullptr ? text + target.codec()->encode(compiled.module) : text;
}

/// Branches are left out, since a reader may name labels as it likes.
std::vector<std::string> lines_of(const Codec& codec, const Module& module) {
    std::vector<std::string> lines;
    for (const Kernel& kernel : module.kernels) {
        lines.push_back(kernel.name);
        for (const Block& block : kernel.blocks)
            for (Instruction instruction : block.instructions) {
                instruction.comment = 0;
                lines.push_back(instruction.flow == Flow::next ? codec.print(kernel, instruction) : "a branch");
            }
    }
    return lines;
}

void check_round_trip(const Target& target, const Codec& codec, const Module& module) {
    const Module again = codec.read({"kernel" + std::string(codec.text_ending()), codec.print(module)}, {});
    const std::vector<std::string> before = lines_of(codec, module);
    const std::vector<std::string> after = lines_of(codec, again);
    auto next = after.begin();
    for (const std::string& line : before) {
        // The reader may also see padding.
        const auto found = std::find(next, after.end(), line);
        require(found != after.end(), "'{}' is read back as '{}'", line, next != after.end() ? *next : "nothing");
        next = found + 1;
    }
    for (const Finding& finding : gemmery::check(again, target))
        require(false, "the text that was read back breaks the rule {}: {}", finding.rule, finding.message);
}

class Suite {
public:
    explicit Suite(const Target& target) : target_(target) {}

    std::string plans() {
        const std::vector<Job> jobs = sample_jobs(target_);
        std::size_t lowered = 0;
        for (const Job& job : jobs)
            each_job({&job, 1}, [&](const Program& program) {
                if (!accepts(target_, program))
                    return;
                accepted_.push_back(job);
                for (const auto& plan : rank(target_, program, {}, plans_per_job)) {
                    check_plan(target_, program, *plan);
                    ++lowered;
                }
            });
        require(!accepted_.empty(), "the planner refused every job; `gemmery plan` shows why");
        return fmt::format("{} of {} jobs accepted, and {} plans lowered", accepted_.size(), jobs.size(), lowered);
    }

    /// Kernels with no waits yet give the observers most to say.
    std::string observers() const {
        std::size_t count = 0;
        each_job(few(), [&](const Program& program) {
            for (Kernel& kernel : target_.lowering().lower(*plan(target_, program)).kernels) {
                allocate(kernel, target_.lowering().register_files(kernel));
                count = std::max(count, check_observers(target_, kernel));
            }
        });
        return fmt::format("peek changes none of the {}", count);
    }

    std::string determinism() const {
        each_job(accepted_, [&](const Program& program) {
            const std::string first = fingerprint(target_, program);
            require(fingerprint(target_, program) == first, "compiling twice gives different output");
            parallel_for(threads, threads, [&](std::size_t /*thread*/) {
                require(fingerprint(target_, program) == first, "compiling on several threads gives different output");
            });
        });
        return fmt::format("the same output twice, and on {} threads at once", threads);
    }

    std::string text() const {
        const Codec& codec = codec_of(target_);
        each_job(accepted_,
                 [&](const Program& program) { check_round_trip(target_, codec, compile(target_, program).module); });
        return "what is printed reads back the same, and checks clean";
    }

    std::string results() const {
        codec_of(target_);
        executor_of(target_);
        std::uint64_t compared = 0;
        each_job(accepted_, [&](const Program& program) {
            const RunResult result = run(target_, program);
            require(result.status == Status::ok, "{}",
                    result.findings.empty() ? "the run failed" : result.findings.front().message);
            compared += result.comparison.compared;
        });
        return fmt::format("{} values match the reference", compared);
    }

private:
    std::span<const Job> few() const { return std::span(accepted_).first(std::min<std::size_t>(accepted_.size(), 2)); }

    const Target& target_;
    std::vector<Job> accepted_;
};

} // namespace

std::vector<Outcome> check(const Plugin& plugin, const Capabilities& capabilities) {
    std::unique_ptr<Target> target;
    std::vector outcomes{attempt("table", [&] {
        target = plugin.make_target(capabilities);
        require(target != nullptr, "make_target returned nothing");
        require_strict_table(plugin, capabilities);
        return "it loads, and an unknown key is refused";
    })};
    if (!target)
        return outcomes;

    Suite suite(*target);
    outcomes.push_back(attempt("plans", [&] { return suite.plans(); }));
    const bool compiles = outcomes.back().result == Result::passed;
    for (const auto& [name, part] : {std::pair("observers", &Suite::observers),
                                     {"determinism", &Suite::determinism},
                                     {"text", &Suite::text},
                                     {"results", &Suite::results}})
        outcomes.push_back(compiles ? attempt(name, [&, member = part] { return (suite.*member)(); })
                                    : Outcome{name, Result::skipped, "it needs plans that lower"});
    return outcomes;
}

std::vector<Outcome> check(const Registry& registry, std::string_view id) {
    const auto target = registry.target(id);
    return check(*registry.plugin(target->name()), target->capabilities());
}

} // namespace gemmery::conformance
