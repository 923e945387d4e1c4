#pragma once

#include "lower/emitter.hpp"

namespace gemmery::amdgpu {

/// A 32-bit integer in the kernel. Arithmetic on it folds constants, and otherwise emits scalar code
/// if it can and vector code if it must. Division takes values from 0 to 2^31 - 1.
class Int {
public:
    Int(std::int32_t constant = 0) : source_(constant) {}
    Int(Emitter& emitter, Source source) : emitter_(&emitter), source_(source) {}

    operator Source() const { return source_; }
    const Source& source() const { return source_; }
    Emitter* emitter() const { return emitter_; }
    bool is_constant() const { return source_.is_constant(); }
    bool is(std::int32_t constant) const { return is_constant() && source_.bits == constant; }

private:
    Emitter* emitter_ = nullptr;
    Source source_;
};

Int operator+(const Int& a, const Int& b);
Int operator-(const Int& a, const Int& b);
Int operator*(const Int& a, const Int& b);
Int operator/(const Int& a, int divisor);
Int operator%(const Int& a, int divisor);
Int operator&(const Int& a, const Int& b);
Int operator|(const Int& a, const Int& b);
Int operator^(const Int& a, const Int& b);
Int operator<<(const Int& a, const Int& bits);
Int operator>>(const Int& a, const Int& bits); ///< fills with zeros
Int min(const Int& a, const Int& b);
Int max(const Int& a, const Int& b);
inline Int ceil_div(const Int& a, int divisor) { return (a + (divisor - 1)) / divisor; }

struct Division {
    Int quotient;
    Int remainder;
};

/// Of scalars.
Division divide(const Int& dividend, const Int& divisor);

/// A comparison that has not been emitted yet.
struct Condition {
    enum class Test : std::uint8_t { equal, less, below };

    Test test;
    Int a;
    Int b;
    bool negated = false;

    Condition operator!() const { return {test, a, b, !negated}; }
    /// Its value, if that is known now.
    std::optional<bool> known() const;
};

inline Condition equal(const Int& a, const Int& b) { return {Condition::Test::equal, a, b}; }
inline Condition operator<(const Int& a, const Int& b) { return {Condition::Test::less, a, b}; }
inline Condition operator>=(const Int& a, const Int& b) { return !(a < b); }
/// Without signs.
inline Condition below(const Int& a, const Int& b) { return {Condition::Test::below, a, b}; }

Int select(Emitter& emit, const Condition& condition, const Int& if_true, const Int& if_false);
void branch_if(Emitter& emit, const Condition& condition, Label target);

/// Switches off the lanes in which `a < b` is false, until `all_lanes`.
void keep_lanes_below(Emitter& emit, const Int& a, const Int& b);
void all_lanes(Emitter& emit);

/// A 64-bit address or distance.
struct Wide {
    Int low;
    Int high;

    static Wide constant(std::int64_t value) {
        return {static_cast<std::int32_t>(value), static_cast<std::int32_t>(value >> 32)};
    }
    static Wide in(Emitter& emit, Range pair) { return {Int(emit, pair[0]), Int(emit, pair[1])}; }
};

/// Of scalars.
void add_into(Emitter& emit, Range pair, const Wide& a, const Wide& b);
/// `base + count * stride`, for a count that is not negative and a scalar stride.
Wide advance(Emitter& emit, const Wide& base, const Int& count, const Wide& stride);
/// The bytes that so many elements take. They must fill whole bytes.
Wide bytes_of(Emitter& emit, const Wide& elements, int bits);
void move(Emitter& emit, Range pair, const Wide& value);
Range in_vgpr_pair(Emitter& emit, const Wide& value);

} // namespace gemmery::amdgpu
