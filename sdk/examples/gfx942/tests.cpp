#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <gemmery/conformance_doctest.hpp>
#include <gemmery/core/check.hpp>

using namespace gemmery;

namespace {

// CTest runs this in the build directory, beside the plugin and its table.
const Registry registry({"."});

std::string findings(const std::string& text) {
    const auto target = registry.target("gfx942");
    const Module module = target->codec()->read({"fragment.s", text}, {});
    std::string rules;
    for (const Finding& finding : check(module, *target))
        rules += finding.rule;
    return rules;
}

} // namespace

TEST_CASE("gfx942 conforms") { conformance::expect(registry, "gfx942"); }

TEST_CASE("a 4-pass result needs 7 wait states") {
    constexpr auto text = "v_mfma_f32_16x16x16_f16 a[0:3], v[0:1], v[2:3], 0\ns_nop {}\nv_accvgpr_read_b32 v8, a0";
    CHECK(findings(fmt::format(text, 5)) == "mfma-result");
    CHECK(findings(fmt::format(text, 6)).empty());
}

TEST_CASE("the plugin's own rule") {
    CHECK(findings("v_mfma_f32_16x16x8_xf32 a[0:3], v[0:1], v[2:3], 0") == "xf32-precision");
}
