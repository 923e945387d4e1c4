// The stalls that follow a scaled matrix instruction on gfx950, from the observer that the scheduler uses.

#include "support/support.hpp"

#include <gemmery/amdgpu/gpu_target.hpp>

#include <algorithm>

namespace gemmery::amdgpu {
namespace {

constexpr std::string_view full_speed =
    "v_mfma_scale_f32_16x16x128_f8f6f4 a[0:3], v[0:3], v[4:7], a[0:3], v16, v17 cbsz:4 blgp:4";
constexpr std::string_view half_speed = "v_mfma_scale_f32_16x16x128_f8f6f4 a[0:3], v[0:7], v[8:15], a[0:3], v16, v17";

Instruction parse(std::string_view text) {
    return dynamic_cast<const GpuTarget&>(test::target()).chip().isa().parse(text).at(0);
}

std::unique_ptr<Observer> make_observer() {
    auto observers = test::target().timing_observers(Kernel{});
    const auto found = std::ranges::find(observers, "co-execution", &Observer::name);
    REQUIRE(found != observers.end());
    return std::move(*found);
}

struct Stalls {
    int mfma = 0;
    int valu = 0;
    int lds = 0;
    int buffer = 0;
    int salu = 0;
};

/// A wave that has just issued one matrix instruction.
struct Wave {
    explicit Wave(std::string_view matrix) : mfma(parse(matrix)) {
        CHECK(observer->targets(mfma));
        CHECK_FALSE(observer->targets(valu));
        expect({});
        observer->observe(mfma);
    }

    void expect(Stalls stalls) const {
        CHECK(observer->peek(mfma).stall == stalls.mfma);
        CHECK(observer->peek(valu).stall == stalls.valu);
        CHECK(observer->peek(lds).stall == stalls.lds);
        CHECK(observer->peek(buffer).stall == stalls.buffer);
        CHECK(observer->peek(salu).stall == stalls.salu);
    }

    void expect_after(const Instruction& instruction, Stalls stalls) const {
        observer->observe(instruction);
        expect(stalls);
    }

    std::unique_ptr<Observer> observer = make_observer();
    Instruction mfma;
    Instruction valu = parse("v_add_f32 v0, v0, v4");
    Instruction lds = parse("ds_read_b128 v[0:3], v18 offset:1024");
    Instruction buffer = parse("buffer_load_dwordx4 v18, s[0:3], s4 offen offset:0 lds");
    Instruction salu = parse("s_add_u32 s4, s4, s5");
};

TEST_SUITE("gfx950") {
    TEST_CASE("stalls after a matrix instruction at full speed") {
        const Wave wave(full_speed);
        const Stalls shadow{.mfma = 2, .valu = 1, .lds = 1, .buffer = 1};
        wave.expect(shadow);

        SUBCASE("then a scalar instruction") { wave.expect_after(wave.salu, {.mfma = 1}); }
        SUBCASE("then a vector instruction") { wave.expect_after(wave.valu, {}); }
        SUBCASE("then an LDS read") { wave.expect_after(wave.lds, {}); }
        SUBCASE("then a direct load") { wave.expect_after(wave.buffer, {}); }
        SUBCASE("then another") { wave.expect_after(wave.mfma, shadow); }
    }

    TEST_CASE("stalls after a matrix instruction on fp8, at half speed") {
        const Wave wave(half_speed);
        const Stalls shadow{.mfma = 6, .valu = 2, .lds = 1, .buffer = 1};
        wave.expect(shadow);

        SUBCASE("then a scalar instruction") { wave.expect_after(wave.salu, {.mfma = 5, .valu = 1}); }
        SUBCASE("then a vector instruction") { wave.expect_after(wave.valu, {.mfma = 3}); }
        SUBCASE("then an LDS read") { wave.expect_after(wave.lds, {.mfma = 4}); }
        SUBCASE("then a direct load") { wave.expect_after(wave.buffer, {.mfma = 4}); }
        SUBCASE("then another") { wave.expect_after(wave.mfma, shadow); }
        SUBCASE("then a long nop") { wave.expect_after(parse("s_nop 3"), {.mfma = 2}); }
    }

    TEST_CASE("one 8-bit input is enough to halve the speed") {
        const Wave wave("v_mfma_scale_f32_16x16x128_f8f6f4 a[0:3], v[0:3], v[8:15], a[0:3], v16, v17 cbsz:4 blgp:1");
        wave.expect({.mfma = 6, .valu = 2, .lds = 1, .buffer = 1});
    }

    TEST_CASE("an unscaled instruction keeps the matrix unit for its passes") {
        Wave("v_mfma_f32_16x16x32_f16 a[0:3], v[0:3], v[4:7], a[0:3]").expect({.mfma = 3});
        Wave("v_mfma_f32_32x32x16_bf16 a[0:15], v[0:3], v[4:7], a[0:15]").expect({.mfma = 7});
        Wave("v_mfma_f32_16x16x4_f32 a[0:3], v0, v1, a[0:3]").expect({.mfma = 7, .valu = 7});
    }
}

} // namespace
} // namespace gemmery::amdgpu
