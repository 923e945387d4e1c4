#include "shapes.hpp"

#include "types.hpp"

#include <gemmery/builder.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <limits>

namespace gemmery {
namespace {

constexpr std::int64_t largest_extent = std::numeric_limits<std::int32_t>::max();

bool is_number(const Tensor& tensor) {
    return tensor.kind == Tensor::Kind::scalar || tensor.kind == Tensor::Kind::constant;
}

bool same(const Size& a, const Size& b) { return a.value == b.value && a.name == b.name; }

std::string describe(const Tensor& tensor) { return fmt::format("'{}' {}", tensor.name, to_string(shape_of(tensor))); }

template <typename... Args> Error fault(const Op& op, fmt::format_string<Args...> text, Args&&... args) {
    return bad_input(op.place, "{}: {}", name_of(op.kind), fmt::format(text, std::forward<Args>(args)...));
}

Size broadcast(const Op& op, const Tensor& a, const Tensor& b, Axis axis) {
    if (a.broadcasts(axis))
        return b.shape[axis];
    if (b.broadcasts(axis) || same(a.shape[axis], b.shape[axis]))
        return a.shape[axis];
    throw fault(op, "{} and {} do not broadcast: their extents must be 1, or the same size", describe(a), describe(b));
}

void check_block_scales(const Op& op, const Tensor& scales, const Size& rows, const Size& columns) {
    if (scales.dtype != DType::e8m0 || scales.shape[row_axis].value != rows.value ||
        scales.shape[column_axis].value != columns.value)
        throw fault(op, "the block scales {} must be e8m0 and [{}, {}]", describe(scales), rows.value, columns.value);
}

std::array<Size, 3> product_shape(const Program& program, const Op& op) {
    const Tensor& a = program[op.a];
    const Tensor& b = program[*op.b];
    for (const Tensor* operand : {&a, &b})
        if (operand->rank < 2)
            throw fault(op, "{} is not a matrix", describe(*operand));
    const auto [type_a, type_b] = program.product_types(op);
    if (is_integer(type_a) != is_integer(type_b) || a.dtype == DType::e8m0 || b.dtype == DType::e8m0)
        throw fault(op, "cannot multiply '{}' of {} by '{}' of {}; cast one of them", a.name, name_of(a.dtype), b.name,
                    name_of(b.dtype));

    const auto rows = [](const Tensor& t, bool transposed) { return t.shape[transposed ? column_axis : row_axis]; };
    const Size m = rows(a, op.transpose_a);
    const Size k = rows(a, !op.transpose_a);
    const Size n = rows(b, !op.transpose_b);
    if (!same(k, rows(b, op.transpose_b)))
        throw fault(op, "{}{} has {} columns but {}{} has {} rows; they must be the same size", describe(a),
                    op.transpose_a ? ", transposed," : "", k.value, describe(b), op.transpose_b ? ", transposed," : "",
                    rows(b, op.transpose_b).value);
    const Size blocks{.value = (k.value + scale_block - 1) / scale_block};
    if (op.block_scales_a)
        check_block_scales(op, program[*op.block_scales_a], m, blocks);
    if (op.block_scales_b)
        check_block_scales(op, program[*op.block_scales_b], blocks, n);
    return {broadcast(op, a, b, batch_axis), m, n};
}

bool overlaps_itself(const Tensor& tensor) {
    std::array axes{batch_axis, row_axis, column_axis};
    std::ranges::sort(axes, {}, [&](Axis axis) { return tensor.strides[axis].value; });
    std::int64_t reach = 1;
    for (const Axis axis : axes) {
        if (tensor.shape[axis].value > 1 && tensor.strides[axis].value < reach)
            return true;
        reach += (tensor.shape[axis].value - 1) * tensor.strides[axis].value;
    }
    return false;
}

} // namespace

Shape shape_of(const Tensor& tensor) {
    Shape shape;
    for (const Size& extent : std::span(tensor.shape).last(tensor.rank))
        shape.push_back(extent.value);
    return shape;
}

std::string to_string(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

bool is_binary(OpKind kind) { return kind <= OpKind::scale; }

void pack_row_major(Tensor& tensor) {
    const std::int64_t columns = tensor.shape[column_axis].value;
    tensor.strides = {Size{tensor.rank == 3 ? tensor.shape[row_axis].value * columns : 0}, Size{columns}, Size{1}};
}

Tensor packed_tensor(std::string name, const Shape& shape, DType type, Place place) {
    if (shape.empty() || shape.size() > 3)
        throw bad_input(place, "'{}' has {} axes; a tensor has one to three", name, shape.size());
    if (std::ranges::any_of(shape, [](std::int64_t extent) { return extent < 1 || extent > largest_extent; }))
        throw bad_input(place, "'{}' is {}, but each extent must be from 1 to {}", name, to_string(shape),
                        largest_extent);
    Tensor tensor{.name = std::move(name), .dtype = type, .rank = static_cast<int>(shape.size())};
    tensor.place = std::move(place);
    std::ranges::transform(shape, tensor.shape.end() - tensor.rank, [](std::int64_t extent) { return Size{extent}; });
    pack_row_major(tensor);
    return tensor;
}

void check_layout(const Tensor& tensor) {
    if (tensor.rank < 1 || tensor.rank > 3)
        throw bad_input(tensor.place, "'{}' has {} axes; a tensor has one to three", tensor.name, tensor.rank);
    const Axis contiguous = tensor.contiguous_axis();
    if (!tensor.strides[contiguous].is_fixed(1))
        throw bad_input(tensor.place, "the row or the column stride of '{}' must be fixed at 1", tensor.name);
    for (const Axis axis : {batch_axis, row_axis, column_axis}) {
        const std::int64_t extent = tensor.shape[axis].value;
        const Size& stride = tensor.strides[axis];
        if (extent < 0 || extent > largest_extent || stride.value < 0)
            throw bad_input(tensor.place, "'{}' has an extent or stride that is negative or too large", tensor.name);
        if (axis != contiguous && extent > 1 && stride.value % 8 * bits_of(tensor.dtype) % 8 != 0)
            throw bad_input(tensor.place, "'{}' is packed {}, so {} must be whole bytes, not {} elements", tensor.name,
                            name_of(tensor.dtype), stride.name.empty() ? "each row" : stride.name, stride.value);
    }
    if (tensor.bytes() != 0 && tensor.kind == Tensor::Kind::output && overlaps_itself(tensor))
        throw bad_input(tensor.place, "the strides of '{}' make its elements overlap", tensor.name);
}

Tensor result_of(const Program& program, const Op& op) {
    if (op.b.has_value() != is_binary(op.kind))
        throw fault(op, "it takes {}", is_binary(op.kind) ? "two operands, a and b" : "one operand, a");
    const Tensor& a = program[op.a];
    const Tensor& b = program[op.b.value_or(op.a)];
    if (is_number(a) && is_number(b))
        throw fault(op, "it needs a tensor, but '{}' is a number", a.name);
    if (op.kind == OpKind::scale && !is_number(b))
        throw fault(op, "b must be a number, but {} is a tensor", describe(b));

    Tensor result{.dtype = operand_type(program, op), .rank = std::max(a.rank, b.rank), .place = op.place};
    if (op.kind == OpKind::gemm)
        result.shape = product_shape(program, op);
    else
        for (const Axis axis : {batch_axis, row_axis, column_axis})
            result.shape[axis] = broadcast(op, a, b, axis);
    if (op.kind == OpKind::row_max || op.kind == OpKind::row_sum)
        result.shape[column_axis] = Size{1};
    pack_row_major(result);
    return result;
}

} // namespace gemmery
