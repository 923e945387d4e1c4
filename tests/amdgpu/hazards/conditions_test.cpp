#include "listing.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <random>

using namespace gemmery;
using test::judge;

namespace {

const std::string load = "global_load_dword v1, v0, s[0:1]; ";
const std::string wait = "s_waitcnt vmcnt(0); ";
const std::string error = "error wait-result: s_waitcnt vmcnt(0)";
const std::string warning = "warning wait-result: s_waitcnt vmcnt(0)";

/// A load unless s8 is 0, then `between`, and a wait unless `branch` is taken.
std::string guarded(const std::string& between, const std::string& branch) {
    return "s_cmp_eq_u32 s8, 0; s_cbranch_scc1 loaded; " + load + "loaded:; " + between + branch + " use; " + wait +
           "use:; v_mov_b32 v3, v1";
}

/// One block of a random program, whose two SGPRs hold 0 or 1.
struct Step {
    enum Action : std::uint8_t { loads, waits, uses, changes, nothing };
    Action action;
    unsigned changed;
    unsigned tested;
    bool equal;
    bool on_scc1;
    unsigned target;
};

std::string listing_of(const std::vector<Step>& steps) {
    std::string text;
    for (unsigned at = 0; const Step& step : steps) {
        const std::array actions{load, wait, std::string("v_mov_b32 v3, v1; "),
                                 fmt::format("s_xor_b32 s{0}, s{0}, 1; ", 8 + step.changed), std::string()};
        text += fmt::format("l{}:; {}s_cmp_{}_u32 s{}, 0; s_cbranch_scc{:d} l{}; ", at++, actions.at(step.action),
                            step.equal ? "eq" : "lg", 8 + step.tested, step.on_scc1, step.target);
    }
    return text + fmt::format("l{}:; s_nop 0", steps.size());
}

bool runs_into_hazard(const std::vector<Step>& steps, unsigned bits) {
    bool pending = false;
    for (unsigned at = 0, turns = 0; at < steps.size() && turns < 8 * steps.size(); ++turns) {
        const Step& step = steps[at];
        if (step.action == Step::uses && pending)
            return true;
        pending = step.action == Step::loads || (pending && step.action != Step::waits);
        bits ^= step.action == Step::changes ? 1U << step.changed : 0;
        const bool scc = ((bits >> step.tested & 1U) == 0) == step.equal;
        at = scc == step.on_scc1 ? step.target : at + 1;
    }
    return false;
}

} // namespace

TEST_SUITE("gfx950") {
    TEST_CASE("a fault on a path that contradicts itself is a warning") {
        CHECK(judge(guarded("", "s_cmp_eq_u32 s8, 0; s_cbranch_scc1")) == warning);
        CHECK(judge(guarded("", "s_cmp_lg_i32 s8, 0; s_cbranch_scc0")) == warning);
        CHECK(judge(guarded("top:; s_add_u32 s9, s9, 1; s_cbranch_scc0 top; ", "s_cmp_eq_u32 s8, 0; s_cbranch_scc1")) ==
              warning);
        const Module module = test::read_listing(guarded("", "s_cmp_eq_u32 s8, 0; s_cbranch_scc1"));
        CHECK(check(module, test::target()).at(0).message.find("conditions rule out") != std::string::npos);
    }

    TEST_CASE("another question, or a changed register, rules nothing out") {
        for (const char* branch : {"s_cmp_eq_u32 s8, 0; s_cbranch_scc0", "s_cmp_lg_u32 s8, 0; s_cbranch_scc1",
                                   "s_cmp_eq_u32 s8, 1; s_cbranch_scc1", "s_cmp_eq_u32 s9, 0; s_cbranch_scc1",
                                   "s_cmp_lt_i32 s8, 0; s_cbranch_scc0", "s_cmp_eq_u32 s8, 0; s_cbranch_vccz",
                                   "s_cmp_eq_u32 s8, 0; s_add_u32 s9, s9, 1; s_cbranch_scc1"})
            CHECK_MESSAGE(judge(guarded("", branch)) == error, std::string(branch));
        for (const char* between :
             {"s_mov_b32 s8, s9; ", "s_mov_b64 s[8:9], s[2:3]; ", "v_readfirstlane_b32 s8, v0; ",
              "s_movreld_b32 s4, s5; ", "s_cbranch_vccz kept; s_mov_b32 s8, s9; kept:; ",
              "s_call_b64 s[4:5], sub; s_branch on; sub:; s_mov_b32 s8, s9; s_setpc_b64 s[4:5]; on:; "})
            CHECK_MESSAGE(judge(guarded(between, "s_cmp_eq_u32 s8, 0; s_cbranch_scc1")) == error, std::string(between));
        CHECK(judge("s_cmp_eq_u32 s8, 0; s_mov_b32 s8, s9; s_cbranch_scc1 loaded; " + load +
                    "loaded:; s_cmp_eq_u32 s8, 0; s_cbranch_scc0 end; v_mov_b32 v3, v1; end:; s_nop 0") == error);
    }

    TEST_CASE("a fault that cannot happen hides none that can") {
        CHECK(judge("s_cmp_eq_u32 s8, 0; s_cbranch_scc1 loaded; " + load +
                    "loaded:; s_cmp_eq_u32 s8, 0; s_cbranch_scc0 end; v_mov_b32 v3, v1; end:; v_mov_b32 v4, v1") ==
              warning + " | " + error);
    }

    TEST_CASE("with too many answers to keep, an error stays one") {
        std::string questions;
        for (int at = 0; at < 40; ++at)
            questions += fmt::format("s_cmp_eq_u32 s{}, 0; s_cbranch_scc1 l{}; s_nop 0; l{}:; ", 10 + at % 20, at, at);
        CHECK(judge(guarded(questions, "s_cmp_eq_u32 s8, 0; s_cbranch_scc0")) == error);
    }

    TEST_CASE("a hazard that some run meets is always an error") {
        std::mt19937 random(11);
        const auto below = [&](std::size_t end) { return static_cast<unsigned>(random() % end); };
        int real = 0;
        int ruled_out = 0;
        for (int trial = 0; trial < 1000; ++trial) {
            std::vector<Step> steps(3 + below(6));
            for (Step& step : steps)
                step = {Step::Action(below(5)), below(2),      below(2),
                        below(2) == 0,          below(2) == 0, below(steps.size() + 1)};
            const Module module = test::read_listing(listing_of(steps));
            const std::vector<Finding> findings = check(module, test::target());
            const bool fails = status_of(module, findings) == Status::wrong;
            if (std::ranges::any_of(std::array{0U, 1U, 2U, 3U},
                                    [&](unsigned bits) { return runs_into_hazard(steps, bits); })) {
                ++real;
                CHECK_MESSAGE(fails, listing_of(steps));
            }
            ruled_out += !fails && !findings.empty() ? 1 : 0;
        }
        CHECK(real > 100);
        CHECK(ruled_out > 30);
    }
}
