// A product's result has one index for its rows and one for its columns; any others select one product of a batch.
// Rows are gathered into a block, the block's two matrices are evaluated with zeros for absent terms, and they are
// multiplied. A block ends where it would hold mostly absent values, as under a sliding window.

#include "reference/product.hpp"
#include "reference/rounding.hpp"
#include "reference/statement.hpp"

namespace gemmery::reference {
namespace {

using Conditions = StatementEvaluator::Conditions;
using Term = Affine::Term;

/// Whether the node is a softmax over one of these indices, perhaps through intermediates.
bool is_softmax_over(const Program& program, const Node& node, IndexSet indices) {
    if (node.op != Op::load || program[node.access.tensor].kind != Tensor::Kind::intermediate)
        return node.op == Op::softmax && indices.contains(node.index);
    const Statement& producer = *program.producer(node.access.tensor);
    IndexSet there;
    for (std::size_t axis = 0; axis < node.access.subscripts.size(); ++axis)
        if (node.access.subscripts[axis].indices().meets(indices))
            there |= producer.store.target.subscripts[axis].indices();
    return is_softmax_over(program, producer.expressions[producer.store.value], there);
}

/// Whether the node reads a different input element for each term, unlike a scale that is read at `k/128`.
bool reads_input_along(const Program& program, const Node& node, IndexId index) {
    return node.op == Op::load && program[node.access.tensor].kind == Tensor::Kind::input &&
           std::ranges::any_of(node.access.subscripts, [&](const Affine& subscript) {
               return std::ranges::any_of(subscript.terms(), [&](const Term& term) {
                   return term.kind != Term::Kind::quotient && term.indices().contains(index);
               });
           });
}

Conditions without(Conditions where, IndexSet indices) {
    std::erase_if(where, [&](const Constraint& constraint) { return constraint.margin.indices().meets(indices); });
    return where;
}

IndexSet indices_of(const Expressions& expressions, const Product::Matrix& matrix) {
    IndexSet all;
    for (const NodeId factor : matrix.factors)
        all |= expressions[factor].depends;
    return all;
}

/// Evaluates rows of one of a product's two matrices, with the rounding that a kernel may give it.
class Packer {
public:
    /// `terms` are the values of the summed index that a row has.
    Packer(const StatementEvaluator& statement, const Node& sum, const Product::Matrix& own,
           const Product::Matrix& other, const Conditions& where, IndexValues terms)
        : statement_(statement), own_(own), arithmetic_(sum.type), terms_(std::move(terms)),
          may_round_(own.computed && own.type != sum.type),
          is_softmax_(own.computed && own.factors.size() == 1 &&
                      is_softmax_over(statement.program, statement.expressions[own.factors[0]], sum.index)) {
        for (const NodeId factor : own.factors) {
            factors_.push_back(statement.prepare(factor, where, sum.type));
            is_narrow_ |= bits_of(statement.expressions[factor].type) <= 8;
            has_random_signs_ |= reads_input_along(statement.program, statement.expressions[factor], sum.index);
        }
        if (is_softmax_ && !other.computed && bits_of(other.type) == 8 && !is_integer(other.type) &&
            other.type != DType::e8m0)
            exponentials_ = other.type == DType::f8_fnuz || other.type == DType::bf8_fnuz ? DType::f8_fnuz : DType::f8;
    }

    const IndexValues& terms() const { return terms_; }

    /// One row for each of `rows`, which are values of `index`.
    Matrix pack(Point& point, std::optional<IndexId> index, std::span<const std::int64_t> rows,
                std::span<const Interval> row_terms, Interval depth) {
        Matrix matrix(rows.size(), depth.size());
        matrix.is_narrow = is_narrow_ || exponentials_;
        matrix.has_random_signs = has_random_signs_;
        // Square patches suit the caches, whichever index the tensors are contiguous in.
        constexpr std::int64_t patch = 128;
        for (std::size_t top = 0; top < rows.size(); top += patch)
            for (std::int64_t left = depth.first; left < depth.end; left += patch)
                for (std::size_t row = top; row < std::min<std::size_t>(top + patch, rows.size()); ++row) {
                    if (index)
                        point[*index] = rows[row];
                    const Line line{terms_.index(), row_terms[row] & depth & Interval{left, left + patch}};
                    const Numbers elements = evaluate(point, line);
                    const std::size_t start = row * matrix.depth + (line.values.first - depth.first);
                    terms_.each(point, line,
                                [&](std::size_t place) { matrix.numbers.set(start + place, elements[place]); });
                }
        if (is_softmax_)
            round_shares(matrix);
        return matrix;
    }

private:
    Numbers evaluate(Point& point, const Line& line) {
        Numbers result = statement_.values(factors_[0], point, line);
        line_.resize(line.size());
        for (Prepared& factor : std::span(factors_).subspan(1)) {
            arithmetic_.apply(Op::mul, result, statement_.values(factor, point, line), line_);
            result = Numbers(line_);
        }
        if (!may_round_ || is_softmax_)
            return result;
        const auto allow = factors_.size() == 1 ? allow_rounding : allow_scaled_rounding;
        for (std::size_t place = 0; place < line.size(); ++place)
            line_[place] = allow(own_.type, result[place]);
        return Numbers(line_);
    }

    void round_shares(Matrix& matrix) const {
        for (std::size_t first = 0; first < matrix.numbers.size(); first += matrix.depth) {
            const double largest = std::ranges::max(std::span(matrix.numbers.values).subspan(first, matrix.depth));
            for (std::size_t at = first; at < first + matrix.depth; ++at)
                matrix.numbers.set(at, allow_softmax_rounding(own_.type, exponentials_, matrix.numbers[at], largest));
        }
    }

    const StatementEvaluator& statement_;
    const Product::Matrix& own_;
    Arithmetic arithmetic_;
    IndexValues terms_;
    std::vector<Prepared> factors_;
    std::vector<Number> line_;
    bool may_round_;
    bool is_softmax_;
    std::optional<DType> exponentials_;
    bool is_narrow_ = false;
    bool has_random_signs_ = false;
};

/// The role of each index in a product. The matrix A has the rows, and B the columns.
struct Roles {
    const Product::Matrix* a = nullptr;
    const Product::Matrix* b = nullptr;
    std::optional<IndexId> row;
    IndexId column{};
    std::vector<IndexId> order; ///< of the result: the batch, the row and the column
    /// B is the same for all rows with the same values of these: the batch's indices, and terms like `expert[m/32]`.
    std::vector<Affine> selectors;
};

/// The terms through which B depends on `row`. Empty if they change within B too, or if B has a reduction.
std::optional<std::vector<Affine>> terms_with(const Expressions& expressions, const Product::Matrix& b, IndexId row,
                                              IndexSet within) {
    std::vector<Affine> found;
    for (const NodeId id : expressions.cone(b.factors)) {
        const Node& node = expressions[id];
        if (node.depends.contains(row) && (is_reduction(node.op) || node.op == Op::integer))
            return std::nullopt;
        for (const Affine& subscript : node.access.subscripts)
            for (const Term& term : subscript.terms()) {
                if (!term.indices().contains(row))
                    continue;
                if (term.indices().meets(within) || term.kind == Term::Kind::index)
                    return std::nullopt;
                found.emplace_back(term);
            }
    }
    return found;
}

Roles assign_roles(const StatementEvaluator& statement, const Node& sum, const Product& product,
                   const Conditions& where) {
    const Expressions& expressions = statement.expressions;
    Roles roles{&product.matrices[0], &product.matrices[1]};
    if (indices_of(expressions, *roles.a).contains(indices_of(expressions, *roles.b)))
        std::swap(roles.a, roles.b);
    const IndexSet in_a = indices_of(expressions, *roles.a) - sum.index;
    const IndexSet in_b = indices_of(expressions, *roles.b) - sum.index;
    const auto longest_first = [&](IndexSet indices) {
        std::vector<IndexId> list = list_of(indices);
        std::ranges::stable_sort(list, std::greater(), [&](IndexId index) { return statement.extents[index]; });
        return list;
    };
    roles.column = longest_first(in_b - in_a).front();
    for (const IndexId row : longest_first(in_a)) {
        // A term that is absent for one row and one column cannot be left out of either matrix.
        const bool entangled = std::ranges::any_of(sum.where, [&](const Constraint& constraint) {
            return constraint.margin.indices().contains(IndexSet(row) | roles.column);
        });
        auto selectors = terms_with(expressions, *roles.b, row, IndexSet(sum.index) | roles.column);
        if (selectors && !entangled && (!roles.row || (selectors->empty() && !roles.selectors.empty()))) {
            roles.row = row;
            roles.selectors = std::move(*selectors);
        }
    }
    roles.order = tables_first(list_of(sum.depends - roles.column - (roles.row ? *roles.row : IndexSet())), where);
    roles.selectors.insert(roles.selectors.end(), roles.order.begin(), roles.order.end());
    if (roles.row)
        roles.order.push_back(*roles.row);
    roles.order.push_back(roles.column);
    return roles;
}

class BlockedProduct {
public:
    BlockedProduct(const StatementEvaluator& statement, const Node& sum, const Product& product,
                   const Conditions& where)
        : statement_(statement), sum_(sum), roles_(assign_roles(statement, sum, product, where)),
          result_(statement.domain(roles_.order, where), Values()),
          a_(statement, sum, *roles_.a, *roles_.b, StatementEvaluator::inside(sum, where),
             statement.values_of(sum.index, without(sum.where, roles_.column))),
          b_(statement, sum, *roles_.b, *roles_.a, StatementEvaluator::inside(sum, where),
             statement.values_of(sum.index, without(sum.where, roles_.row ? *roles_.row : IndexSet()))) {}

    Field compute() && {
        Point point;
        result_.domain.each_line(point,
                                 [&](const Line& line, std::size_t start) { add_row(point, {line.values, start}); });
        finish_block();
        result_.numbers.allocate_once(result_.domain.size());
        if (leaks_)
            for (std::size_t at = 0; at < result_.numbers.size(); ++at)
                result_.numbers.set(at, unbounded);
        return std::move(result_);
    }

private:
    struct ResultRow {
        Interval values;
        std::size_t start = 0;
    };

    struct RowBlock {
        Point point;
        std::vector<std::optional<std::int64_t>> selected;
        std::vector<std::int64_t> rows;
        std::vector<Interval> row_terms;
        std::vector<ResultRow> results;
        Interval columns;
        Interval terms;
        double work = 0; ///< the multiplications that its rows need
    };

    static double volume(std::size_t rows, Interval columns, Interval terms) {
        return static_cast<double>(rows) * static_cast<double>(columns.size()) * static_cast<double>(terms.size());
    }

    void add_row(Point& point, const ResultRow& row) {
        std::vector<std::optional<std::int64_t>> selected;
        for (const Affine& selector : roles_.selectors)
            selected.push_back(statement_.tensors.subscripts().value(selector, point));
        const Interval terms = a_.terms().interval(point);
        const double work = volume(1, row.values, terms);
        const double padded = volume(block_.rows.size() + 1, block_.columns | row.values, block_.terms | terms);
        if (block_.rows.empty() || selected != block_.selected || padded > 4 * (block_.work + work) + 0x1p16) {
            finish_block();
            block_ = {point, std::move(selected)};
        }
        block_.rows.push_back(roles_.row ? point[*roles_.row] : 0);
        block_.row_terms.push_back(terms);
        block_.results.push_back(row);
        block_.columns = block_.columns | row.values;
        block_.terms = block_.terms | terms;
        block_.work += work;
    }

    void finish_block() {
        if (block_.terms.size() == 0)
            return;
        std::vector<std::int64_t> columns;
        std::vector<Interval> column_terms;
        Interval depth;
        for (std::int64_t column = block_.columns.first; column < block_.columns.end; ++column) {
            columns.push_back(block_.point[roles_.column] = column);
            depth = depth | column_terms.emplace_back(b_.terms().interval(block_.point));
        }
        depth = depth & block_.terms;
        if ((block_.rows.size() + columns.size()) * depth.size() > most_elements)
            throw bad_input("too large to run: a product's matrices have more than {} elements", most_elements);
        const Matrix b = b_.pack(block_.point, roles_.column, columns, column_terms, depth);
        const Matrix a = a_.pack(block_.point, roles_.row, block_.rows, block_.row_terms, depth);
        leaks_ = leaks_ || may_leak(a, *roles_.a) || may_leak(b, *roles_.b);
        Values sums = product(a, b, sum_.type, statement_.options);
        if (sums.size() == result_.domain.size() && block_.work == volume(a.rows, block_.columns, block_.terms)) {
            result_.numbers = std::move(sums);
            return;
        }
        result_.numbers.allocate_once(result_.domain.size());
        for (std::size_t row = 0; row < a.rows; ++row) {
            const ResultRow& results = block_.results[row];
            const std::size_t first = row * b.rows + (results.values.first - block_.columns.first);
            for (std::size_t i = 0; i < results.values.size(); ++i)
                result_.numbers.set(results.start + i, sums[first + i]);
        }
    }

    /// A kernel multiplies whole tiles, with zeros for absent terms. So if the other matrix's rows skip different
    /// terms, a NaN or an infinity in this matrix may reach results that should skip it.
    bool may_leak(const Matrix& packed, const Product::Matrix& matrix) const {
        const IndexSet own = indices_of(statement_.expressions, matrix);
        const IndexSet others = indices_of(statement_.expressions, &matrix == roles_.a ? *roles_.b : *roles_.a) - own;
        return without(sum_.where, others).size() != sum_.where.size() &&
               !std::ranges::all_of(packed.numbers.values, [](double value) { return std::isfinite(value); });
    }

    const StatementEvaluator& statement_;
    const Node& sum_;
    Roles roles_;
    Field result_; ///< its numbers are allocated late, since a single block supplies its own
    Packer a_;
    Packer b_;
    RowBlock block_;
    bool leaks_ = false;
};

} // namespace

Field multiply(const StatementEvaluator& statement, const Node& sum, const Product& product, const Conditions& where) {
    Field field = BlockedProduct(statement, sum, product, where).compute();
    const Arithmetic arithmetic(sum.type);
    Point point;
    std::vector<Number> sums;
    for (const NodeId id : product.outside) {
        Prepared factor = statement.prepare(id, where, sum.type);
        field.domain.each_line(point, [&](const Line& line, std::size_t start) {
            sums.resize(line.size());
            for (std::size_t place = 0; place < line.size(); ++place)
                sums[place] = field.numbers[start + place];
            arithmetic.apply(Op::mul, Numbers(sums), statement.values(factor, point, line), sums);
            for (std::size_t place = 0; place < line.size(); ++place)
                field.numbers.set(start + place, sums[place]);
        });
    }
    return field;
}

} // namespace gemmery::reference
