// Each faulty plugin is the template with one promise broken.

#include "toy.hpp"

#include <gemmery/conformance_doctest.hpp>

#include <atomic>
#include <thread>

using namespace gemmery;

namespace {

enum class Fault : std::uint8_t {
    lax_table,
    refuses_all,
    cannot_lower,
    peek_counts,
    unrepeatable,
    thread_bound,
    misprints,
    computes_nothing
};

class CountingObserver : public Observer {
public:
    std::string_view name() const override { return "counter"; }
    bool targets(const Instruction& /*instruction*/) const override { return true; }
    Verdict peek(const Instruction& /*instruction*/) const override { return {.stall = std::min(++peeks_, 3)}; }
    void observe(const Instruction& /*instruction*/) override {}

private:
    mutable int peeks_ = 0;
};

class IdleExecutor : public Executor {
    Execution execute(const SourceFile&, const Launch&, Memory&, const ExecuteOptions&) const override { return {}; }
};

class FaultyTarget : public Target, Planner, Lowering, Codec {
public:
    FaultyTarget(std::unique_ptr<Target> good, Fault fault)
        : Target(good->capabilities()), good_(std::move(good)), fault_(fault) {}

    const Planner& planner() const override { return *this; }
    const Lowering& lowering() const override { return *this; }
    const Codec* codec() const override { return this; }
    const Executor* executor() const override { return fault_ == Fault::computes_nothing ? &idle_ : nullptr; }
    std::vector<std::unique_ptr<HazardObserver>> hazard_observers(const Kernel& kernel) const override {
        return good_->hazard_observers(kernel);
    }
    std::vector<std::unique_ptr<Observer>> timing_observers(const Kernel& /*kernel*/) const override {
        std::vector<std::unique_ptr<Observer>> observers;
        if (fault_ == Fault::peek_counts)
            observers.push_back(std::make_unique<CountingObserver>());
        return observers;
    }

private:
    std::span<const Parameter> parameters() const override { return {}; }
    std::unique_ptr<Plan> plan(const Program& program, std::span<const Setting> /*settings*/) const override {
        if (fault_ == Fault::refuses_all)
            throw bad_input("no");
        const bool varies = (fault_ == Fault::unrepeatable && calls_++ % 2 == 0) ||
                            (fault_ == Fault::thread_bound && std::this_thread::get_id() != maker_);
        if (fault_ == Fault::thread_bound)
            std::this_thread::sleep_for(std::chrono::milliseconds(5));
        return good_->planner().plan(program, std::vector<Setting>{{"Tile", varies ? "8" : "16"}});
    }

    Module lower(const Plan& plan) const override {
        if (fault_ == Fault::cannot_lower)
            throw std::logic_error("not implemented");
        return good_->lowering().lower(plan);
    }
    std::vector<RegisterFile> register_files(const Kernel& kernel) const override {
        return good_->lowering().register_files(kernel);
    }

    std::string_view text_ending() const override { return ".tile"; }
    std::string_view binary_ending() const override { return ".tile"; }
    std::string print(const Module& module) const override {
        std::string text = encode(module);
        return fault_ == Fault::misprints ? text.replace(text.find("add"), 3, "mul") : text;
    }
    std::string print(const Kernel& kernel, const Instruction& instruction) const override {
        return good_->codec()->print(kernel, instruction);
    }
    std::string encode(const Module& module) const override { return good_->codec()->encode(module); }
    Module read(const SourceFile& file, const ReadOptions& options) const override {
        return good_->codec()->read(file, options);
    }

    IdleExecutor idle_;
    std::unique_ptr<Target> good_;
    Fault fault_;
    mutable std::atomic<int> calls_ = 0;
    std::thread::id maker_ = std::this_thread::get_id();
};

struct FaultyPlugin : Plugin {
    FaultyPlugin(const Plugin& base, Fault broken) : good(base), fault(broken) {}

    std::unique_ptr<Target> make_target(Capabilities capabilities) const override {
        if (fault == Fault::lax_table)
            capabilities.table.erase("misspelt_key");
        return std::make_unique<FaultyTarget>(good.make_target(std::move(capabilities)), fault);
    }

    const Plugin& good;
    Fault fault;
};

std::string failures(Fault fault) {
    const test::ToyDirectory directory;
    const Registry registry = directory.registry();
    std::string text;
    for (const auto& outcome :
         conformance::check(FaultyPlugin(*registry.plugin("toy"), fault), registry.target("toy")->capabilities()))
        if (outcome.result == conformance::Result::failed)
            text += fmt::format("{}: {}\n", outcome.check, outcome.detail);
    return text;
}

} // namespace

TEST_CASE("the template conforms, and skips the results for want of an executor") {
    const test::ToyDirectory directory;
    conformance::expect(directory.registry(), "toy");
    CHECK(conformance::check(directory.registry(), "toy").back().result == conformance::Result::skipped);
}

TEST_CASE("a faulty plugin fails with a message that names its fault") {
    CHECK_SAYS(failures(Fault::lax_table), "table: a table with an unknown key was accepted");
    CHECK_SAYS(failures(Fault::refuses_all), "plans: the planner refused every job");
    CHECK_SAYS(failures(Fault::cannot_lower), "plans: not implemented (job: -m 67");
    CHECK_SAYS(failures(Fault::peek_counts), "observers: peek changes the observer 'counter'");
    CHECK_SAYS(failures(Fault::unrepeatable), "determinism: compiling twice gives different output");
    CHECK_SAYS(failures(Fault::thread_bound), "determinism: compiling on several threads");
    CHECK_SAYS(failures(Fault::misprints), "is read back as 'mul");
    CHECK_SAYS(failures(Fault::computes_nothing), "results: D[0, 0] is");
}
