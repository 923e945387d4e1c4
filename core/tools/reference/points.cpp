#include "reference/points.hpp"

#include "reference/reference.hpp"

#include <gemmery/arithmetic.hpp>

#include <utility>

namespace gemmery::reference {
namespace {

using Kind = Affine::Term::Kind;

/// Kernels rearrange a condition's terms, so an intermediate sum may overflow well before the margin does.
constexpr std::int64_t largest_margin = std::int64_t{1} << 30;

} // namespace

Subscripts::Subscripts(const Program& program, const std::vector<std::vector<double>>& contents) : contents_(contents) {
    for (const Tensor& tensor : program.tensors)
        shapes_.push_back(shape_of(tensor));
}

std::optional<std::int64_t> Subscripts::value(const Affine::Term& term, const Point& point) const {
    if (term.kind == Kind::size)
        return term.size.value;
    if (term.kind == Kind::table) {
        const Location entry = locate(term.table, term.operands, point);
        if (entry.kind == Location::Kind::unspecified)
            return std::nullopt;
        const std::vector<double>& table = contents_[static_cast<std::size_t>(term.table)];
        return entry.kind == Location::Kind::inside ? static_cast<std::int64_t>(table[entry.position]) : 0;
    }
    const std::optional<std::int64_t> dividend = value(term.operands[0], point);
    if (!dividend)
        return std::nullopt;
    const std::int64_t quotient = floor_div(*dividend, term.divisor);
    return term.kind == Kind::quotient ? quotient : *dividend - quotient * term.divisor;
}

std::optional<std::int64_t> Subscripts::value(const Affine& affine, const Point& point) const {
    std::int64_t sum = affine.constant();
    for (const Affine::Term& term : affine.terms()) {
        const std::optional<std::int64_t> part = term.kind == Kind::index ? point[term.index] : value(term, point);
        std::int64_t scaled = 0;
        if (!part || __builtin_mul_overflow(*part, term.factor, &scaled) || __builtin_add_overflow(sum, scaled, &sum))
            return std::nullopt;
    }
    return std::in_range<std::int32_t>(sum) ? std::optional(sum) : std::nullopt;
}

std::int64_t Subscripts::condition_value(const Affine& affine, const Point& point) const {
    const std::optional<std::int64_t> result = value(affine, point);
    if (!result || (std::abs(*result) >= largest_margin && affine.reads_tables()))
        throw Unspecified{};
    return *result;
}

Location Subscripts::locate(TensorId tensor, std::span<const Affine> subscripts, const Point& point) const {
    const Shape& shape = shapes_[static_cast<std::size_t>(tensor)];
    Location location;
    for (std::size_t axis = 0; axis < subscripts.size(); ++axis) {
        const std::optional<std::int64_t> at = value(subscripts[axis], point);
        if (at && (*at < 0 || *at >= shape[axis]))
            return {Location::Kind::outside};
        if (!at)
            location.kind = Location::Kind::unspecified;
        location.subscripts[axis] = at.value_or(0);
        location.position = location.position * shape[axis] + at.value_or(0);
    }
    return location;
}

/// Most subscripts move by a fixed step along a line, or stand still for a while as `k/32` does. So the two ends of
/// a part of the line show whether all of that part is evenly spaced.
Subscripts::Run Subscripts::find_run(const TensorAccess& access, Point& point, const Line& line,
                                     std::size_t start) const {
    const auto location_at = [&](std::size_t place) {
        line.move_to(place, point);
        return locate(access.tensor, access.subscripts, point);
    };
    Run run{location_at(start)};
    if (run.location.kind != Location::Kind::inside || start + 1 == line.size())
        return run;
    for (std::size_t axis = 0; axis < access.subscripts.size(); ++axis) {
        if (access.subscripts[axis].trend(*line.index) == Trend::irregular)
            return run;
        run.steps[axis] = access.subscripts[axis].factor_of(*line.index);
    }
    for (auto count = static_cast<std::int64_t>(line.size() - start); count > 1; count /= 2) {
        const Location last = location_at(start + count - 1);
        bool even = last.kind == Location::Kind::inside;
        for (std::size_t axis = 0; even && axis < access.subscripts.size(); ++axis)
            even = last.subscripts[axis] - run.location.subscripts[axis] == run.steps[axis] * (count - 1);
        if (even) {
            run.length = count;
            run.position_step = static_cast<std::int64_t>(last.position - run.location.position) / (count - 1);
            break;
        }
    }
    return run;
}

Interval Subscripts::range(const Affine& affine, const Point& extents) const {
    // In doubles, since tables may hold anything.
    auto low = static_cast<double>(affine.constant());
    double high = low;
    for (const Affine::Term& term : affine.terms()) {
        Interval part{0, term.kind == Kind::index ? extents[term.index] : term.divisor};
        if (term.kind == Kind::size) {
            part = {term.size.value, term.size.value + 1};
        } else if (term.kind == Kind::quotient) {
            const Interval dividend = range(term.operands[0], extents);
            part = {floor_div(dividend.first, term.divisor), floor_div(dividend.end - 1, term.divisor) + 1};
        } else if (term.kind == Kind::table) {
            for (const double entry : contents_[static_cast<std::size_t>(term.table)])
                part = part | Interval{static_cast<std::int64_t>(entry), static_cast<std::int64_t>(entry) + 1};
        }
        const auto factor = static_cast<double>(term.factor);
        low += factor * static_cast<double>(factor > 0 ? part.first : part.end - 1);
        high += factor * static_cast<double>(factor > 0 ? part.end - 1 : part.first);
    }
    const auto whole = [](double x) { return static_cast<std::int64_t>(std::clamp(x, -0x1p40, 0x1p40)); };
    return {whole(low), whole(high) + 1};
}

IndexValues::IndexValues(const Subscripts& subscripts, IndexId index, std::int64_t extent,
                         std::span<const Constraint> where)
    : subscripts_(&subscripts), index_(index), extent_(extent) {
    for (const Constraint& constraint : where)
        if (std::optional<Bound> bound = solve(constraint, index)) {
            bounds_.push_back(std::move(*bound));
            if (constraint.margin.reads_tables())
                table_margins_.push_back(constraint.margin);
        } else {
            others_.push_back(constraint.margin);
        }
}

Interval IndexValues::interval(Point& point) const {
    point[index_] = 0;
    for (const Affine& margin : table_margins_)
        subscripts_->condition_value(margin, point);
    Interval result{0, extent_};
    for (const Bound& bound : bounds_) {
        const std::int64_t limit = subscripts_->condition_value(bound.value, point);
        result = result & (bound.kind == Bound::Kind::first ? Interval{limit, extent_} : Interval{0, limit});
    }
    return result;
}

bool IndexValues::is_hole(const Point& point) const {
    return std::ranges::any_of(others_,
                               [&](const Affine& margin) { return subscripts_->condition_value(margin, point) < 0; });
}

Domain::Domain(const Subscripts& subscripts, const Point& extents, std::vector<IndexId> order,
               std::span<const Constraint> where)
    : order_(std::move(order)), levels_(order_.size()) {
    Point point;
    for (const Constraint& constraint : where)
        if (constraint.margin.indices().empty() && subscripts.condition_value(constraint.margin, point) < 0)
            return;
    // Each condition goes to the last of its indices.
    std::vector<IndexValues> indices;
    IndexSet known;
    for (const IndexId index : order_) {
        known |= index;
        std::vector<Constraint> own;
        std::ranges::copy_if(where, std::back_inserter(own), [&](const Constraint& constraint) {
            return constraint.margin.indices().contains(index) && known.contains(constraint.margin.indices());
        });
        indices.emplace_back(subscripts, index, extents[index], own);
    }
    if (indices.empty())
        size_ = 1;
    else
        add_row(indices, point);
}

void Domain::add_row(std::span<const IndexValues> indices, Point& point) {
    const IndexValues& own = indices.front();
    const std::size_t level = order_.size() - indices.size();
    const bool is_last = indices.size() == 1;
    const Row row{own.interval(point), is_last ? size_ : levels_[level + 1].size()};
    if (row.start + row.values.size() > most_elements)
        throw bad_input("too large to run: an intermediate result has more than {} elements", most_elements);
    levels_[level].push_back(row);
    if (is_last)
        size_ += row.values.size();
    if (is_last && !own.may_have_holes())
        return;
    for (std::int64_t value = row.values.first; value < row.values.end; ++value) {
        point[own.index()] = value;
        if (is_last)
            holes_.push_back(own.is_hole(point));
        else if (own.is_hole(point))
            levels_[level + 1].emplace_back();
        else
            add_row(indices.subspan(1), point);
    }
}

std::vector<IndexId> tables_first(std::vector<IndexId> order, std::span<const Constraint> where) {
    IndexSet in_tables;
    for (const Constraint& constraint : where)
        for (const Affine::Term& term : constraint.margin.terms())
            in_tables |= term.kind == Kind::table ? term.indices() : IndexSet();
    std::ranges::stable_partition(order, [&](IndexId index) { return in_tables.contains(index); });
    return order;
}

std::vector<IndexId> list_of(IndexSet indices) {
    std::vector<IndexId> list;
    for (const IndexId index : indices)
        list.push_back(index);
    return list;
}

} // namespace gemmery::reference
