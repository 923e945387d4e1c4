// Each rule is a formula that is positive when the rule is broken. So `min` reads as "and", and `max` as "or".

#include "launch/layout_limits.hpp"

#include <algorithm>
#include <numeric>

namespace gemmery {
namespace {

using Limits = std::vector<LaunchRecipe::Limit>;

constexpr std::array axes{batch_axis, row_axis, column_axis};

std::string spell(const Size& size) { return size.name.empty() ? std::to_string(size.value) : size.name; }

/// 1 if there is a second element along an axis, and so its stride matters, and otherwise 0.
Formula repeats(const Size& extent) { return min(max(Formula(extent) - 1, 0), 1); }

/// In elements, from the first along an axis to the last.
Formula reach(const Tensor& tensor, Axis axis) {
    return max(Formula(tensor.shape[axis]) - 1, 0) * tensor.strides[axis];
}

void limit_span(const Tensor& tensor, Limits& limits) {
    const std::string reason = tensor.name + " spans more than 2^56 elements";
    Formula span = 1;
    for (const Axis axis : axes) {
        const Size& extent = tensor.shape[axis];
        const Size& stride = tensor.strides[axis];
        if (extent.is_fixed(1))
            continue;
        limits.push_back({extent, INT32_MAX, spell(extent) + " does not fit in 31 bits"});
        if (!stride.is_fixed(1))
            limits.push_back({repeats(extent) * stride - largest_span / max(Formula(extent) - 1, 1), 0, reason});
        span = span + reach(tensor, axis);
    }
    limits.push_back({span, largest_span, reason});
}

void limit_packing(const Tensor& tensor, Limits& limits) {
    const std::int64_t granule = 8 / std::gcd(8, bits_of(tensor.dtype));
    for (const Axis axis : axes)
        if (const Formula stride = tensor.strides[axis]; granule > 1 && axis != tensor.contiguous_axis())
            limits.push_back({repeats(tensor.shape[axis]) * (stride - stride / granule * granule), 0,
                              fmt::format("{} is packed {}, so {} must be a multiple of {}", tensor.name,
                                          name_of(tensor.dtype), spell(tensor.strides[axis]), granule)});
}

/// A line is a row or a column, whichever is contiguous.
void limit_overlap(const Tensor& tensor, Limits& limits) {
    const Axis along = tensor.contiguous_axis();
    const Axis across = along == row_axis ? column_axis : row_axis;
    const Size& line = tensor.shape[along];
    const Size& lines = tensor.shape[across];
    const Size& leading = tensor.strides[across];
    // ProgramBuilder allows a shorter stride in an input, as for a sliding window. Then it was meant.
    const bool lines_stay_apart = !lines.is_fixed(1) && leading.value >= line.value;
    if (lines_stay_apart)
        limits.push_back({Formula(line) - leading, 0, fmt::format("{} is less than {}", spell(leading), spell(line))});
    if (tensor.kind != Tensor::Kind::output)
        return;

    const std::string reason = fmt::format("the strides of {} make its elements overlap", tensor.name);
    const Formula lines_overlap = min(Formula(line) - leading, repeats(lines));
    if (!lines_stay_apart)
        limits.push_back({lines_overlap, 0, reason});
    // The matrices of a batch may follow one another, or be interleaved line by line.
    const Formula batch_stride = tensor.strides[batch_axis];
    const Formula not_consecutive = reach(tensor, across) + line - batch_stride;
    const Formula not_interleaved =
        max(Formula(line) - batch_stride, min(reach(tensor, batch_axis) + line - leading, repeats(lines)));
    const Formula has_two_matrices = min(repeats(tensor.shape[batch_axis]), min(Formula(line), lines));
    limits.push_back({min(has_two_matrices, min(not_consecutive, not_interleaved)), 0, reason});
}

void limit_block_count(const Size& blocks, const Size& k, Limits& limits) {
    const Formula wanted = ceil_div(Formula(k), scale_block);
    limits.push_back({max(wanted - blocks, blocks - wanted), 0,
                      fmt::format("{} must be {} / {}, rounded up", spell(blocks), spell(k), scale_block)});
}

} // namespace

std::vector<LaunchRecipe::Limit> layout_limits(const Program& program) {
    Limits limits;
    for (const Tensor& tensor : program.tensors)
        if (tensor.in_memory()) {
            limit_span(tensor, limits);
            limit_packing(tensor, limits);
            limit_overlap(tensor, limits);
        }
    for (const Op& op : program.ops) {
        const Size& k = program[op.a].shape[op.transpose_a ? row_axis : column_axis];
        if (op.block_scales_a)
            limit_block_count(program[*op.block_scales_a].shape[column_axis], k, limits);
        if (op.block_scales_b)
            limit_block_count(program[*op.block_scales_b].shape[row_axis], k, limits);
    }
    std::erase_if(limits, [](const auto& limit) { return limit.value.kind() == Formula::Kind::constant; });
    return limits;
}

} // namespace gemmery
