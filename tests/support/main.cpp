#define DOCTEST_CONFIG_IMPLEMENT
#include "support/support.hpp"

#include <cstdlib>

int main(int argc, char** argv) {
    constexpr int skipped = 77;
    doctest::Context context(argc, argv);
    if (const char* name = std::getenv("GEMMERY_TEST_TARGET")) {
        try {
            const bool gpu = gemmery::test::target().capabilities().isa[0] != 0;
            context.addFilter("test-suite", fmt::format("{},every target{}", name, gpu ? ",gpu" : "").c_str());
        } catch (const gemmery::Error& error) {
            fmt::print("skipped: {}\n", error.what());
            const bool may_skip = std::getenv("GEMMERY_REQUIRE_TARGETS") == nullptr;
            return may_skip && error.status() == gemmery::Status::unregistered ? skipped : EXIT_FAILURE;
        }
    } else {
        context.addFilter("test-suite-exclude", "?*");
    }
    return context.run();
}
