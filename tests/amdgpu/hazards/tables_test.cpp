#include "listing.hpp"

#include <amdgpu/support/edited_target.hpp>

using namespace gemmery;
using test::edited;

TEST_SUITE("gfx950") {
    TEST_CASE("a table changes a distance, or adds a rule") {
        const std::string read = "v_mfma_f32_16x16x16_f16 v[4:7], v[0:1], v[2:3], 0; v_mov_b32 v8, v4";
        CHECK(test::judge(read, edited("hazards.spacing.mfma-result-to-valu.distance.xdl-4 = 7")) ==
              "error mfma-result: s_nop 6");
        const std::string rule = "[hazards.spacing.sleepy]\nafter = 's_sleep'\nbefore = 'valu !v_nop'\ndistance = 3";
        CHECK(test::judge("s_sleep 1; v_nop; v_mov_b32 v0, 0", edited(rule)) == "error sleepy: s_nop 1");
    }

    TEST_CASE("a mistake in a table is named") {
        const auto refused = [](const std::string& toml, const char* words) {
            CHECK_THROWS_WITH_AS(edited(toml), doctest::Contains(words), Error);
        };
        refused("hazards.spacing.setreg.distanse = 1", "did you mean 'distance'");
        refused("hazards.spacing.setreg.after = 'matrx'", "did you mean 'matrix'");
        refused("hazards.spacing.setreg.after = ''", "empty");
        refused("hazards.spacing.setreg.after = 'simm16=x'", "not a number");
        refused("hazards.spacing.setreg.after = 'colour=1'", "'colour'");
        refused("hazards.spacing.setreg.distance = 300", "distance");
        refused("hazards.classes.loop = 'valu loop'", "defined by itself");
        refused("hazards.counters.queues.lds.counter = 'dscnt'", "'dscnt'");
        refused("hazards.counters.queues.lds.when = 'expert'", "'expert'");
    }
}

TEST_CASE("every rule is in the manual" * doctest::test_suite("gpu")) {
    const std::string manual = test::read_file("docs/hazards.md");
    for (const std::string& rule : rule_names(test::target()))
        CHECK_MESSAGE(manual.find("\n| `" + rule + "` |") != std::string::npos, rule);
}
