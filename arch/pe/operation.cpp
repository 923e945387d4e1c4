#include <gemmery/pe/operation.hpp>

#include <algorithm>

namespace gemmery::pe {
namespace {

bool takes_b(OpKind kind) {
    using enum OpKind;
    return kind == gemm || kind == add || kind == sub || kind == mul || kind == div || kind == max || kind == min ||
           kind == scale;
}

bool broadcasts_to(Shape from, Shape to) {
    return (from[0] == to[0] || from[0] == 1) && (from[1] == to[1] || from[1] == 1);
}

Error mismatch(OpKind kind, std::string_view what, Shape given, Shape other) {
    return bad_input("{}: {} is {}x{}, which does not go with {}x{}", name_of(kind), what, given[0], given[1], other[0],
                     other[1]);
}

Shape product_shape(const Operation& product) {
    const Handle& a = product.a;
    const Handle& b = product.b;
    if (a.columns() != b.rows())
        throw mismatch(OpKind::gemm, "b", b.shape(), a.shape());
    const std::int64_t blocks = ceil_div(a.columns(), scale_block);
    if (product.scales_a && product.scales_a.shape() != Shape{a.rows(), blocks})
        throw mismatch(OpKind::gemm, "the scales of a", product.scales_a.shape(), a.shape());
    if (product.scales_b && product.scales_b.shape() != Shape{blocks, b.columns()})
        throw mismatch(OpKind::gemm, "the scales of b", product.scales_b.shape(), b.shape());
    return {a.rows(), b.columns()};
}

} // namespace

Shape Operation::result_shape() const {
    if (kind == OpKind::softmax)
        throw bad_input("no engine has softmax; make it of row_max, sub, exp, row_sum and div");
    if (!a || takes_b(kind) != static_cast<bool>(b) || (kind != OpKind::gemm && (scales_a || scales_b)))
        throw bad_input("{} takes {}", name_of(kind), takes_b(kind) ? "two operands" : "one operand");
    if (kind == OpKind::gemm)
        return product_shape(*this);
    if (reduces())
        return {a.rows(), 1};
    const Shape shape{a.rows() == 1 ? b.rows() : a.rows(), a.columns() == 1 ? b.columns() : a.columns()};
    if (!broadcasts_to(b.shape(), shape))
        throw mismatch(kind, "b", b.shape(), a.shape());
    return shape;
}

void Operation::validate() const {
    const Shape shape = result_shape();
    if (!out.addressed())
        throw bad_input("{}: the result must go to scratch or HBM", name_of(kind));
    if (reduces() ? shape != out.shape() : !broadcasts_to(shape, out.shape()))
        throw mismatch(kind, "out", out.shape(), shape);
    if (accumulate && !reduces())
        throw bad_input("{} cannot accumulate", name_of(kind));
}

} // namespace gemmery::pe
