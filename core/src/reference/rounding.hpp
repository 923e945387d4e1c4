#pragma once

#include "reference/reference.hpp"

namespace gemmery::reference {

inline double rounded(DType type, double value) { return decode(type, encode(type, value)); }

/// The low 32 bits of a whole number, as integer arithmetic leaves them.
inline double wrapped(double whole) { return static_cast<std::int32_t>(static_cast<std::int64_t>(whole)); }

/// The most by which rounding to a float type changes a number, relative to it.
double unit_roundoff(DType type);

/// At least the distance from a value of this type to its neighbours.
double spacing_near(DType type, double value);

/// A rounding that the kernel must do.
void cast_to(DType type, Values& x);

/// A rounding that the kernel may do, or leave out.
void allow_rounding(DType type, Values& x);

/// The same for a softmax, which may be rounded before it is divided by its sum, and so at any scale.
/// With `exponentials`, it may be rounded to that 8-bit type instead.
void allow_softmax_rounding(DType type, std::optional<DType> exponentials, Values& x);

/// An f32 sum whose terms' magnitudes add up to `magnitude`. If that overflows, so may a partial sum,
/// and the result depends on the order unless all terms have one sign.
Number allow_overflow(Number sum, double magnitude);

} // namespace gemmery::reference
