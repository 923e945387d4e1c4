#pragma once

// A statement is evaluated one Line of points at a time. Each reduction in it is computed beforehand, at the points
// that satisfy the conditions around it, so that it is computed once however many points use it.

#include "reference/arithmetic.hpp"
#include "reference/points.hpp"

#include <gemmery/product.hpp>

namespace gemmery::reference {

/// A number for each point of a domain.
struct Field {
    explicit Field(Domain points) : domain(std::move(points)), numbers(domain.size()) {}
    Field(Domain points, Values values) : domain(std::move(points)), numbers(std::move(values)) {}

    /// An absent value is never used, so it may as well be 0.
    Number at(const Point& point) const {
        const std::optional<std::size_t> position = domain.find(point);
        return position ? numbers[*position] : Number{};
    }

    Domain domain;
    Values numbers;
};

/// What the statements so far have left in each tensor.
class Tensors {
public:
    Tensors(const Program& program, std::vector<std::vector<double>> inputs);

    const Subscripts& subscripts() const { return subscripts_; }
    void load(const TensorAccess& access, Point& point, const Line& line, std::span<Number> out) const;

    void set_output(TensorId id, std::vector<double> values);
    /// With no field, its values are unspecified.
    void set_intermediate(const TensorAccess& target, std::optional<Field> field);
    void release(TensorId id);

private:
    struct Intermediate {
        std::vector<IndexId> axes; ///< the field's index for each axis
        std::optional<Field> field;
    };

    std::vector<std::vector<double>> stored_;
    std::vector<std::optional<Intermediate>> intermediates_;
    Subscripts subscripts_;
};

/// A node that is ready to be evaluated at any point.
struct Prepared {
    const Node* node = nullptr;
    Arithmetic arithmetic;
    std::optional<DType> conversion; ///< to the type of the node that uses it, if that can round
    std::optional<Field> field;      ///< of a reduction
    std::vector<Prepared> operands;
    bool is_constant = false;
    std::vector<Number> line; ///< its latest values; only one if they are all the same
};

class StatementEvaluator {
public:
    using Conditions = std::vector<Constraint>;

    StatementEvaluator(const Program& owner, const Statement& statement, const Tensors& contents,
                       const Options& precision);

    /// For points at which all of `where` holds. Its values will be converted to `type`, if that is given.
    Prepared prepare(NodeId id, const Conditions& where, std::optional<DType> type = {}) const;
    /// The result is valid until `prepared` is evaluated again.
    Numbers values(Prepared& prepared, Point& point, Line line) const;

    Domain domain(std::vector<IndexId> order, const Conditions& where) const;
    IndexValues values_of(IndexId index, const Conditions& where) const;
    /// The conditions that hold for a reduction's terms, if `where` holds around it.
    static Conditions inside(const Node& reduction, Conditions where);

    const Program& program;
    const Expressions& expressions;
    const Tensors& tensors;
    const Options& options;
    Point extents;

private:
    void compute(Prepared& prepared, Point& point, const Line& line) const;
    Field reduce(NodeId id, const Conditions& where) const;
};

/// A sum that is a matrix product: its two matrices are packed, and multiplied as blocks.
Field multiply(const StatementEvaluator& statement, const Node& sum, const Product& product,
               const std::vector<Constraint>& where);

} // namespace gemmery::reference
