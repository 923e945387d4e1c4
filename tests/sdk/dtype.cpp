#include "support/errors.hpp"

#include <gemmery/dtype.hpp>

#include <algorithm>
#include <bit>
#include <cmath>
#include <random>
#include <vector>

using namespace gemmery;
using enum DType;

TEST_CASE("narrow floats have the values of their specifications") {
    CHECK(decode(f8, 0x38) == 1);
    CHECK(decode(f8, 0x7e) == 448);
    CHECK(decode(f8, 0x01) == 0x1p-9);
    CHECK(std::signbit(decode(f8, 0x80)));
    CHECK(std::isnan(decode(f8, 0x7f)));
    CHECK(decode(bf8, 0x7b) == 57344);
    CHECK(decode(bf8, 0xfc) == -INFINITY);
    CHECK(decode(f8_fnuz, 0x38) == 0.5);
    CHECK(decode(f8_fnuz, 0x7f) == 240);
    CHECK(std::isnan(decode(f8_fnuz, 0x80)));
    CHECK(decode(bf8_fnuz, 0x7f) == 57344);
    CHECK(decode(f6, 0x1f) == 7.5);
    CHECK(decode(bf6, 0x1f) == 28);
    CHECK(decode(f4, 0xf) == -6);
    CHECK(decode(f4, 0x1) == 0.5);
    CHECK(decode(e8m0, 0) == 0x1p-127);
    CHECK(std::isnan(decode(e8m0, 0xff)));
}

TEST_CASE("every value encodes to its own bits, and each midpoint to the even neighbour, or up in E8M0") {
    for (const DType type : {f16, bf16, f8, bf8, f8_fnuz, bf8_fnuz, f6, bf6, f4, e8m0}) {
        CAPTURE(name_of(type));
        int faults = 0;
        for (std::uint64_t bits = 0; bits >> bits_of(type) == 0; ++bits) {
            const double value = decode(type, bits);
            if (!std::isfinite(value))
                continue;
            faults += encode(type, value) != bits;
            const double next = decode(type, bits + 1);
            if (!std::isfinite(next) || std::abs(next) <= std::abs(value))
                continue;
            const double middle = (value + next) / 2;
            faults += encode(type, middle) != bits + (type == e8m0 ? 1 : bits % 2);
            faults += encode(type, std::nextafter(middle, value)) != bits;
            faults += encode(type, std::nextafter(middle, next)) != bits + 1;
        }
        CHECK(faults == 0);
    }
}

TEST_CASE("f16 agrees with the compiler's") {
    std::mt19937 random(1);
    int faults = 0;
    for (int i = 0; i < 100'000; ++i) {
        const double value = std::ldexp(std::uniform_real_distribution(-1.0, 1.0)(random), i % 50 - 30);
        faults += encode(f16, value) != std::bit_cast<std::uint16_t>(static_cast<_Float16>(value));
    }
    CHECK(faults == 0);
}

TEST_CASE("narrow types saturate and wide ones overflow") {
    CHECK(encode(f8, 1e9) == 0x7e);
    CHECK(encode(bf8, -INFINITY) == 0xfb);
    CHECK(encode(f8_fnuz, -1e-30) == 0);
    CHECK(encode(f16, 65520) == 0x7c00);
    CHECK(encode(f16, 65519) == 0x7bff);
    CHECK(std::isnan(decode(bf16, encode(bf16, NAN))));
    CHECK(encode(i8, -200) == 0x80);
    CHECK(encode(i8, 2.5) == 2);
    CHECK(encode(i32, 1e10) == 0x7fffffff);
}

TEST_CASE("type names") {
    CHECK(parse_dtype("BF16_R") == bf16);
    CHECK(parse_dtype("f8_fnuz_r") == f8_fnuz);
    CHECK_REFUSED(parse_dtype("fp16"), "did you mean 'f16'?");
}

TEST_CASE("converting many elements gives what converting each does") {
    std::mt19937_64 random(1);
    std::vector<double> values{0.0, -0.0, INFINITY, -INFINITY, NAN, 0x1p-1074};
    while (values.size() < 5003)
        values.push_back(
            std::ldexp(static_cast<double>(random() % 8192) - 4096, static_cast<int>(random() % 300) - 160));
    for (const DType type : {f16, bf16, f32, f64, f8, bf8, f8_fnuz, bf8_fnuz, f6, bf6, f4, e8m0, i8, i32, u8, i4, u4}) {
        CAPTURE(name_of(type));
        std::vector<std::uint64_t> bits(values.size());
        encode(type, values, bits);
        int faults = 0;
        for (std::size_t i = 0; i < values.size(); ++i)
            faults += bits[i] != encode(type, values[i]);
        std::ranges::generate(bits, [&] { return random() >> (64 - bits_of(type)); });
        std::vector<double> decoded(bits.size());
        decode(type, bits, decoded);
        for (std::size_t i = 0; i < bits.size(); ++i)
            faults += std::bit_cast<std::uint64_t>(decoded[i]) != std::bit_cast<std::uint64_t>(decode(type, bits[i]));
        CHECK(faults == 0);
    }
}
