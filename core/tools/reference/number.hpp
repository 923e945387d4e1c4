#pragma once

#include <gemmery/host.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <vector>

namespace gemmery::reference {

constexpr double infinity = std::numeric_limits<double>::infinity();

/// A normal variable strays further than this many standard deviations 3 times in 10^12.
constexpr double deviations = 7;

/// How far a correct kernel's value may be from the reference's.
///
/// Worst cases alone are useless after a few layers: each product of depth K multiplies them by sqrt(K) more than it
/// does the values. So errors that a product adds up with random signs are carried as noise, which grows only as the
/// values do.
struct Uncertainty {
    double limit = 0; ///< a worst case
    double noise = 0; ///< a standard deviation, on top of that

    /// The largest error that is allowed.
    double reach() const { return limit + deviations * noise; }
    /// The same ratio of limit to noise, scaled to another reach.
    Uncertainty scaled_to(double new_reach) const {
        return std::isfinite(new_reach) && reach() != 0 ? *this * (new_reach / reach()) : Uncertainty{new_reach};
    }

    /// This bound holds even if the two errors are correlated.
    friend Uncertainty operator+(Uncertainty a, Uncertainty b) { return {a.limit + b.limit, a.noise + b.noise}; }
    /// An exact value stays exact, even times infinity.
    friend Uncertainty operator*(Uncertainty a, double factor) {
        return a.reach() == 0 ? a : Uncertainty{a.limit * factor, a.noise * factor};
    }
    friend Uncertainty larger(Uncertainty a, Uncertainty b) {
        return {std::max(a.limit, b.limit), std::max(a.noise, b.noise)};
    }
};

struct Number {
    double value = 0;
    Uncertainty error;

    double reach() const { return error.reach(); }
    double low() const { return value - reach(); }
    double high() const { return value + reach(); }
    bool is_bounded() const { return std::isfinite(reach()); }
};

/// A value for which a correct kernel may give anything, such as a quotient whose divisor is about 0.
constexpr Number unbounded{0, {infinity}};

/// An array of numbers, which spends no memory on the uncertainty of exact ones.
class Values {
public:
    explicit Values(std::size_t count = 0) : values(large_vector<double>(count)) {}

    /// Fills an empty array with zeros, and leaves any other alone.
    void allocate_once(std::size_t count) {
        if (values.empty())
            values = large_vector<double>(count);
    }

    std::size_t size() const { return values.size(); }
    bool is_exact() const { return limits_.empty() && noise_.empty(); }
    Number operator[](std::size_t index) const {
        return {values[index], {limits_.empty() ? 0 : limits_[index], noise_.empty() ? 0 : noise_[index]}};
    }
    void set(std::size_t index, Number number) {
        if (!number.is_bounded())
            number = unbounded;
        values[index] = number.value;
        set_part(limits_, index, number.error.limit);
        set_part(noise_, index, number.error.noise);
    }

    std::vector<double> values;

private:
    void set_part(std::vector<double>& part, std::size_t index, double amount) const {
        if (part.empty() && amount != 0)
            part = large_vector<double>(values.size());
        if (!part.empty())
            part[index] = amount;
    }

    std::vector<double> limits_;
    std::vector<double> noise_;
};

} // namespace gemmery::reference
