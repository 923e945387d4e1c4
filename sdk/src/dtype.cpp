// One description serves every float format. The narrow ones follow the OCP 8-bit Floating Point
// and Microscaling Formats specifications, both version 1.0.

#include <gemmery/dtype.hpp>

#include <gemmery/diagnostic.hpp>
#include <gemmery/host.hpp>
#include <gemmery/text.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

namespace gemmery {
namespace {

/// Which bit patterns are not finite numbers.
enum class Specials : std::uint8_t {
    ieee,          ///< the top exponent
    all_ones,      ///< NaN has every exponent and mantissa bit set
    negative_zero, ///< NaN has the bits of -0
    none,
};

struct Format {
    std::string_view name;
    int bits = 0;
    int mantissa_bits = 0;
    int bias = 0;
    Specials specials = Specials::none;

    constexpr std::uint64_t sign() const { return std::uint64_t{1} << (bits - 1); }
    constexpr std::uint64_t implicit_one() const { return std::uint64_t{1} << mantissa_bits; }
    /// `value` if the format is of that kind, and otherwise 0. A branch here would stop loops from being vectorised.
    constexpr std::uint64_t if_specials(Specials kind, std::uint64_t value) const {
        return (specials == kind ? 1 : 0) * value;
    }
    constexpr std::uint64_t largest() const {
        return sign() - 1 - if_specials(Specials::ieee, implicit_one()) - if_specials(Specials::all_ones, 1);
    }
    /// 0 if there is none.
    constexpr std::uint64_t nan() const {
        return if_specials(Specials::ieee, largest() + 1 + implicit_one() / 2) +
               if_specials(Specials::all_ones, largest() + 1) + if_specials(Specials::negative_zero, sign());
    }
};

constexpr std::array formats{
    Format{"f16", 16, 10, 15, Specials::ieee},
    Format{"bf16", 16, 7, 127, Specials::ieee},
    Format{"f32", 32, 23, 127, Specials::ieee},
    Format{"f64", 64, 52, 1023, Specials::ieee},
    Format{"f8", 8, 3, 7, Specials::all_ones},
    Format{"bf8", 8, 2, 15, Specials::ieee},
    Format{"f8_fnuz", 8, 3, 8, Specials::negative_zero},
    Format{"bf8_fnuz", 8, 2, 16, Specials::negative_zero},
    Format{"f6", 6, 3, 1},
    Format{"bf6", 6, 2, 3},
    Format{"f4", 4, 1, 1},
    Format{"e8m0", 8, 0, 127},
    Format{"i8", 8},
    Format{"i32", 32},
    Format{"u8", 8},
    Format{"i4", 4},
    Format{"u4", 4},
};

constexpr const Format& format_of(DType type) { return formats[static_cast<std::size_t>(type)]; }

constexpr Format binary64 = format_of(DType::f64);
constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
constexpr std::uint64_t e8m0_nan = 0xff;

double power_of_two(int exponent) {
    return std::bit_cast<double>(static_cast<std::uint64_t>(exponent + binary64.bias) << binary64.mantissa_bits);
}

// The conversions of floats are inlined and have no branches, so that loops over them can be vectorised.

[[gnu::always_inline]] inline double decode_float(const Format& format, std::uint64_t bits) {
    const std::uint64_t magnitude = bits & (format.sign() - 1);
    const std::uint64_t sign = (bits & format.sign()) << (binary64.bits - format.bits);
    const int exponent = std::max(static_cast<int>(magnitude >> format.mantissa_bits), 1);
    const auto significand = static_cast<int>(magnitude - (exponent - 1) * format.implicit_one());
    const double finite = significand * power_of_two(exponent - format.bias - format.mantissa_bits);
    const double special = (magnitude & (format.implicit_one() - 1)) == 0 ? infinity : not_a_number;
    const double value = magnitude > format.largest() ? special : finite;
    const bool is_nan = (format.specials == Specials::negative_zero) & (sign != 0) & (magnitude == 0);
    return is_nan ? not_a_number : std::bit_cast<double>(std::bit_cast<std::uint64_t>(value) | sign);
}

/// The magnitude bits nearest to `value`, as if the exponent had no upper end.
[[gnu::always_inline]] inline std::uint64_t round_magnitude(const Format& format, double value) {
    const double magnitude = std::abs(value) < 0x1p200 ? std::abs(value) : 0x1p200;
    const int exponent =
        std::max(static_cast<int>(std::bit_cast<std::uint64_t>(magnitude) >> binary64.mantissa_bits) - binary64.bias,
                 1 - format.bias);
    // Doubles near `large` are as far apart as this format's values near `magnitude`. So adding the two rounds
    // `magnitude` to the format, and the sum's low bits are the rounded significand.
    const double large = power_of_two(exponent - format.mantissa_bits + binary64.mantissa_bits);
    const std::uint64_t significand =
        std::bit_cast<std::uint64_t>(large + magnitude) - std::bit_cast<std::uint64_t>(large);
    return (exponent + format.bias - 1) * format.implicit_one() + significand;
}

[[gnu::always_inline]] inline std::uint64_t encode_float(const Format& format, double value) {
    const std::uint64_t ceiling = format.largest() + (format.bits <= 8 ? 0 : 1);
    const std::uint64_t magnitude = std::min(round_magnitude(format, value), ceiling);
    const std::uint64_t sign = std::bit_cast<std::uint64_t>(value) >> (binary64.bits - format.bits) & format.sign();
    const bool loses_sign = (magnitude == 0) & (format.specials == Specials::negative_zero);
    return std::isnan(value) ? format.nan() : loses_sign ? 0 : magnitude | sign;
}

GEMMERY_FOR_EACH_VECTOR_WIDTH void decode_floats(Format format, std::span<const std::uint64_t> bits, double* values) {
    for (std::size_t i = 0; i < bits.size(); ++i)
        values[i] = decode_float(format, bits[i]);
}

GEMMERY_FOR_EACH_VECTOR_WIDTH void encode_floats(Format format, std::span<const double> values, std::uint64_t* bits) {
    for (std::size_t i = 0; i < values.size(); ++i)
        bits[i] = encode_float(format, values[i]);
}

/// Whether decode_float and encode_float serve the type.
bool is_narrow_float(DType type) { return !is_integer(type) && type != DType::e8m0 && bits_of(type) <= 16; }

std::uint64_t encode_e8m0(double value) {
    if (std::isnan(value))
        return e8m0_nan;
    constexpr int bias = format_of(DType::e8m0).bias;
    const double clamped = std::clamp(value, power_of_two(-bias), power_of_two(bias));
    const int below = std::ilogb(clamped) + bias;
    const double midpoint = 1.5 * power_of_two(below - bias);
    return below + (clamped >= midpoint ? 1 : 0);
}

std::int64_t least_integer(DType type) {
    return is_unsigned(type) ? 0 : -static_cast<std::int64_t>(format_of(type).sign());
}

std::uint64_t mask_of(DType type) { return 2 * format_of(type).sign() - 1; }

double decode_integer(DType type, std::uint64_t bits) {
    const std::int64_t least = least_integer(type);
    return static_cast<double>(static_cast<std::int64_t>((bits - least) & mask_of(type)) + least);
}

std::uint64_t encode_integer(DType type, double value) {
    const auto least = static_cast<double>(least_integer(type));
    const double most = least + static_cast<double>(mask_of(type));
    const double nearest = std::isnan(value) ? 0 : std::clamp(std::rint(value), least, most);
    return static_cast<std::uint64_t>(static_cast<std::int64_t>(nearest)) & mask_of(type);
}

} // namespace

int bits_of(DType type) { return format_of(type).bits; }
int packing_of(DType type) { return 8 / std::gcd(8, bits_of(type)); }
std::string_view name_of(DType type) { return format_of(type).name; }

DType parse_dtype(std::string_view name) {
    const std::string_view stem = name.ends_with("_r") || name.ends_with("_R") ? name.substr(0, name.size() - 2) : name;
    for (std::size_t i = 0; i < formats.size(); ++i)
        if (equal_ignoring_case(stem, formats[i].name))
            return static_cast<DType>(i);
    std::array<std::string_view, formats.size()> names;
    std::ranges::transform(formats, names.begin(), &Format::name);
    throw bad_input("'{}' is not a type{}", name, suggest(stem, names));
}

double decode(DType type, std::uint64_t bits) {
    switch (type) {
    case DType::f32: return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
    case DType::f64: return std::bit_cast<double>(bits);
    case DType::e8m0:
        bits &= e8m0_nan;
        return bits == e8m0_nan ? not_a_number : power_of_two(static_cast<int>(bits) - format_of(type).bias);
    default: return is_integer(type) ? decode_integer(type, bits) : decode_float(format_of(type), bits);
    }
}

std::uint64_t encode(DType type, double value) {
    switch (type) {
    case DType::f32: return std::bit_cast<std::uint32_t>(static_cast<float>(value));
    case DType::f64: return std::bit_cast<std::uint64_t>(value);
    case DType::e8m0: return encode_e8m0(value);
    default: return is_integer(type) ? encode_integer(type, value) : encode_float(format_of(type), value);
    }
}

void decode(DType type, std::span<const std::uint64_t> bits, std::span<double> values) {
    if (is_narrow_float(type))
        decode_floats(format_of(type), bits, values.data());
    else
        std::ranges::transform(bits, values.begin(), [=](std::uint64_t element) { return decode(type, element); });
}

void encode(DType type, std::span<const double> values, std::span<std::uint64_t> bits) {
    if (is_narrow_float(type))
        encode_floats(format_of(type), values, bits.data());
    else
        std::ranges::transform(values, bits.begin(), [=](double value) { return encode(type, value); });
}

} // namespace gemmery
