#include "commands.hpp"
#include "job.hpp"
#include "outline.hpp"

#include <gemmery/core/pipeline.hpp>

namespace gemmery::cli {
namespace {

struct PlanOptions {
    explicit PlanOptions(Parser parser) : job(parser) {
        parser.option("--top", "N", top, "Also list the N best candidates");
    }

    JobOptions job;
    std::optional<std::size_t> top;
};

/// One line for a candidate: what the estimate says, and the parameters in which the candidates differ.
std::string summary(const Value& candidate, std::span<const Value> all) {
    std::string text;
    for (const Value& parameter : candidate["parameters"].items()) {
        const auto differs = [&](const Value& other) {
            const Value* theirs = other["parameters"].find(parameter.key());
            return theirs == nullptr || one_line(*theirs) != one_line(parameter);
        };
        if (std::ranges::any_of(all, differs))
            text += fmt::format(" {}={}", parameter.key(), one_line(parameter));
    }
    const Value* estimate = candidate.find("estimate");
    return (estimate != nullptr ? one_line(*estimate) + "\n     " : "") + text;
}

Status show_plans(const Session& session, const Job& job, std::optional<std::size_t> top, Value& result) {
    Value candidates = Value::list();
    for (const auto& plan : rank(*job.target, job.program, job.settings, top.value_or(1))) {
        resolve(plan->launches(), job.program);
        candidates.push(plan->describe());
    }
    const auto plans = candidates.items();
    session.print("{} on {}\n{}", job.program.name, job.target->name(), outline(plans.front(), 2));
    result.merge(plans.front());
    if (top) {
        session.print("  top\n");
        for (std::size_t i = 0; i < plans.size(); ++i)
            session.print("  {:>2}. {}\n", i + 1, summary(plans[i], plans));
        result.set("top", std::move(candidates));
    }
    return Status::ok;
}

} // namespace

Command plan_command(Parser& program) {
    const Parser parser = program.subcommand("plan", "Show the parameters, operand routes and resources of a job",
                                             "gemmery plan --target gfx950 -m 4096 -n 4096 -k 4096 --transA T --top 5");
    const auto options = std::make_shared<PlanOptions>(parser);
    return {parser, [options](Session& session) {
                if (options->top == 0U)
                    throw bad_input("--top must be at least 1");
                return options->job.for_each_target(session, [&](const Job& job, Value& result) {
                    return show_plans(session, job, options->top, result);
                });
            }};
}

} // namespace gemmery::cli
