#pragma once

// The points at which a statement is evaluated, and the elements that its subscripts address at each point.

#include <gemmery/notation.hpp>

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace gemmery::reference {

/// A value for each index.
class Point {
public:
    std::int64_t& operator[](IndexId index) { return values_[static_cast<std::size_t>(index)]; }
    std::int64_t operator[](IndexId index) const { return values_[static_cast<std::size_t>(index)]; }

private:
    std::array<std::int64_t, IndexSet::capacity> values_{};
};

/// From `first` to `end` - 1.
struct Interval {
    std::int64_t first = 0;
    std::int64_t end = 0;

    std::size_t size() const { return end > first ? end - first : 0; }
    bool contains(std::int64_t value) const { return value >= first && value < end; }
    friend Interval operator&(Interval a, Interval b) { return {std::max(a.first, b.first), std::min(a.end, b.end)}; }
    /// The smallest interval that holds both.
    friend Interval operator|(Interval a, Interval b) {
        return a.size() == 0 ? b : b.size() == 0 ? a : Interval{std::min(a.first, b.first), std::max(a.end, b.end)};
    }
};

/// The points that differ only in the value of one index. With no index, it is one point.
struct Line {
    std::optional<IndexId> index;
    Interval values{0, 1};

    std::size_t size() const { return values.size(); }
    void move_to(std::size_t place, Point& point) const {
        if (index)
            point[*index] = values.first + static_cast<std::int64_t>(place);
    }
};

/// Thrown when a table's entry makes a condition overflow, which leaves the set of points unspecified.
struct Unspecified {};

struct Location {
    enum class Kind : std::uint8_t { inside, outside, unspecified };

    Kind kind = Kind::inside;
    std::size_t position = 0; ///< row-major
    std::array<std::int64_t, most_axes> subscripts{};
};

/// Works out subscripts and conditions, from the tables' contents.
class Subscripts {
public:
    /// `contents` has each tensor's values, by TensorId. It is read at each call.
    Subscripts(const Program& program, const std::vector<std::vector<double>>& contents);

    /// Empty if it does not fit in 32 bits.
    std::optional<std::int64_t> value(const Affine& affine, const Point& point) const;
    /// The same for a part of a condition. Throws Unspecified.
    std::int64_t condition_value(const Affine& affine, const Point& point) const;
    Location locate(TensorId tensor, std::span<const Affine> subscripts, const Point& point) const;
    /// Calls `visit` with each place on the line and its Location.
    template <typename Visit>
    void locate(const TensorAccess& access, Point& point, const Line& line, const Visit& visit) const {
        for (std::size_t place = 0; place < line.size();) {
            const Run run = find_run(access, point, line, place);
            for (std::size_t step = 0; step < run.length; ++step)
                visit(place++, run.at(step));
        }
    }
    /// An interval that holds every value of `affine` while each index is below its extent.
    Interval range(const Affine& affine, const Point& extents) const;

private:
    /// Locations that are evenly spaced.
    struct Run {
        Location location;
        std::size_t length = 1;
        std::int64_t position_step = 0;
        std::array<std::int64_t, most_axes> steps{};

        Location at(std::size_t step) const {
            Location there{location.kind, location.position + step * position_step};
#pragma GCC unroll 8
            for (std::size_t axis = 0; axis < most_axes; ++axis)
                there.subscripts[axis] = location.subscripts[axis] + static_cast<std::int64_t>(step) * steps[axis];
            return there;
        }
    };

    Run find_run(const TensorAccess& access, Point& point, const Line& line, std::size_t start) const;
    std::optional<std::int64_t> value(const Affine::Term& term, const Point& point) const;

    std::vector<Shape> shapes_;
    const std::vector<std::vector<double>>& contents_;
};

/// The values of one index under some conditions, once their other indices have values.
class IndexValues {
public:
    IndexValues(const Subscripts& subscripts, IndexId index, std::int64_t extent, std::span<const Constraint> where);

    IndexId index() const { return index_; }
    /// The interval may have holes, where a condition such as `i%2 == 0` is not a simple bound.
    Interval interval(Point& point) const;
    bool may_have_holes() const { return !others_.empty(); }
    bool is_hole(const Point& point) const;

    /// Calls `visit` with each place on the line that is not a hole.
    template <typename Visit> void each(Point& point, const Line& line, Visit visit) const {
        for (std::size_t place = 0; place < line.size(); ++place)
            if (others_.empty() || (line.move_to(place, point), !is_hole(point)))
                visit(place);
    }

private:
    const Subscripts* subscripts_;
    IndexId index_;
    std::int64_t extent_;
    std::vector<Bound> bounds_;
    std::vector<Affine> table_margins_; ///< of the conditions that are bounds and read tables
    std::vector<Affine> others_;        ///< the margins of the conditions that are not bounds
};

/// Numbers the points at which some conditions hold, so that their values fit in an array with few gaps.
///
/// It is a ragged array with a level for each index. For (b, i) where i < len[b] and len = [2, 0, 3], the first level
/// is one row, b = 0..2, and the second is three rows, i = 0..1, none and 0..2, which start at positions 0, 2 and 2.
class Domain {
public:
    /// Conditions that name other indices than these are left out.
    Domain(const Subscripts& subscripts, const Point& extents, std::vector<IndexId> order,
           std::span<const Constraint> where);

    std::size_t size() const { return size_; }
    std::optional<std::size_t> find(const Point& point) const {
        if (size_ == 0)
            return std::nullopt;
        std::size_t at = 0;
        for (std::size_t level = 0; level < order_.size(); ++level) {
            const Row& row = levels_[level][at];
            if (!row.values.contains(point[order_[level]]))
                return std::nullopt;
            at = row.start + (point[order_[level]] - row.values.first);
        }
        return at;
    }

    /// A position on one of the lines at which a condition does not hold.
    bool is_hole(std::size_t position) const { return !holes_.empty() && holes_[position]; }

    /// Calls `visit` with each line of the last index and the position of its start. `point` has the other indices.
    template <typename Visit> void each_line(Point& point, Visit visit) const {
        if (size_ != 0 && order_.empty())
            visit(Line{}, std::size_t{0});
        else if (size_ != 0)
            each_line(0, 0, point, visit);
    }

private:
    struct Row {
        Interval values;
        std::size_t start = 0; ///< in the next level, or among the points
    };

    void add_row(std::span<const IndexValues> indices, Point& point);

    template <typename Visit> void each_line(std::size_t level, std::size_t at, Point& point, Visit& visit) const {
        const Row& row = levels_[level][at];
        const Line line{order_[level], row.values};
        if (level + 1 == order_.size() && line.size() != 0)
            return visit(line, row.start);
        for (std::size_t place = 0; place < line.size(); ++place) {
            line.move_to(place, point);
            each_line(level + 1, row.start + place, point, visit);
        }
    }

    std::vector<IndexId> order_;
    std::vector<std::vector<Row>> levels_;
    std::vector<bool> holes_; ///< by position, or empty
    std::size_t size_ = 0;
};

/// These indices in their own order, except that those which subscript a table in `where` come first. The table's
/// entry is then known by the time that it limits another index.
std::vector<IndexId> tables_first(std::vector<IndexId> order, std::span<const Constraint> where);
std::vector<IndexId> list_of(IndexSet indices);

} // namespace gemmery::reference
