#include "run/inputs.hpp"

#include "reference/rounding.hpp"
#include "run/draw.hpp"
#include "run/stored_tensor.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>

namespace gemmery {
namespace {

constexpr double most_elements = 1 << 29;
constexpr double most_lines = 1 << 20; ///< of a sparse tensor, where each touches a page
constexpr std::uint64_t largest_workspace = std::uint64_t{4} << 30;

Shape without_ones(Shape shape) {
    std::erase(shape, 1);
    return shape;
}

bool repeats_across_batch(const Tensor& tensor) { return tensor.rank == 3 && tensor.strides[batch_axis].value == 0; }

/// Takes a vector for a single row or column, and one matrix for a batch that repeats it.
std::vector<double> given_values(const Tensor& tensor, const Array& array) {
    const Shape shape = shape_of(tensor);
    const Shape given = without_ones(array.shape);
    std::vector<double> values = reference::Values::shaped_like(tensor).values;
    const bool one_matrix = repeats_across_batch(tensor) && given == without_ones({shape[1], shape[2]});
    const std::size_t copies = one_matrix ? shape[0] : 1;
    if ((given != without_ones(shape) && !one_matrix) || array.values.size() * copies != values.size())
        throw bad_input(array.place, "the input '{}' must be {}, but it is {}", tensor.name, to_string(shape),
                        to_string(array.shape));
    for (std::size_t copy = 0; copy < copies; ++copy)
        std::ranges::copy(array.values, values.begin() + copy * array.values.size());
    return values;
}

/// A float may be rounded, but not saturated. An integer or an MX scale must be exact.
bool can_hold(DType type, double value) {
    const double held = decode(type, encode_input(type, value));
    if (held == value || (std::isnan(held) && std::isnan(value)))
        return true;
    return !is_integer(type) && type != DType::e8m0 && std::isfinite(held) &&
           std::abs(value - held) <= reference::spacing_near(type, held);
}

void require_held(const Tensor& tensor, const Array& array) {
    const auto lost = std::ranges::find_if(array.values, [&](double value) { return !can_hold(tensor.dtype, value); });
    if (lost != array.values.end())
        throw bad_input(array.place, "the input '{}' is {}, which cannot hold the value {:.9g}", tensor.name,
                        name_of(tensor.dtype), *lost);
}

void require_kept(const Tensor& tensor, std::span<const double> given, std::span<const double> stored) {
    const auto kept = [&](double a, double b) { return encode(tensor.dtype, a) == encode(tensor.dtype, b); };
    if (!std::ranges::equal(given, stored, kept))
        throw bad_input("the strides of '{}' make its elements overlap, but the values given for them differ",
                        tensor.name);
}

/// The tensors that some output depends on. Those that are only scaled by 0, as A and B are with alpha 0, are left out.
std::set<TensorId> needed_tensors(const Program& program) {
    std::set<TensorId> needed;
    for (const Op& op : std::views::reverse(program.ops)) {
        if (!program[op.out].in_memory() && !needed.contains(op.out))
            continue;
        const bool skips_a = op.kind == OpKind::scale && program[*op.b].value == 0;
        for (const auto operand : {skips_a ? op.b : op.a, op.b, op.block_scales_a, op.block_scales_b})
            if (operand)
                needed.insert(*operand);
    }
    return needed;
}

reference::Values store_given(const Tensor& tensor, const Array& array, StoredTensor stored) {
    const std::vector<double> values = given_values(tensor, array);
    require_held(tensor, array);
    stored.store(values);
    reference::Values result = stored.load();
    require_kept(tensor, values, result.values);
    return result;
}

const Tensor& named(const Program& program, const std::string& name, bool input) {
    std::vector<std::string_view> known;
    for (const Tensor& tensor : program.tensors) {
        if (input ? tensor.kind != Tensor::Kind::input : !tensor.in_memory())
            continue;
        if (tensor.name == name)
            return tensor;
        known.push_back(tensor.name);
    }
    throw bad_input("there is no {} named '{}'{}", input ? "input" : "input or output", name, suggest(name, known));
}

void require_same_layout(const Tensor& c, const Tensor& d) {
    const auto same = [&](Axis axis) {
        return c.shape[axis].value == d.shape[axis].value &&
               (c.shape[axis].value == 1 || c.strides[axis].value == d.strides[axis].value);
    };
    if (c.dtype != d.dtype || !same(batch_axis) || !same(row_axis) || !same(column_axis))
        throw bad_input("C and D can be the same memory only with the same type, shape and strides");
}

Buffer& allocate_poisoned(const Tensor& tensor, const RunOptions& options, Memory& memory) {
    const std::uint32_t misalignment = options.misaligned ? std::max(bits_of(tensor.dtype) / 8, 1) : 0;
    Buffer& buffer = memory.allocate(tensor.name, tensor.bytes(), misalignment);
    StoredTensor stored(tensor, buffer);
    const Axis across = tensor.contiguous_axis() == row_axis ? column_axis : row_axis;
    if (stored.sparse() && tensor.shape[batch_axis].value * tensor.shape[across].value > most_lines)
        throw bad_input("'{}' is too large to run: at most {} rows or columns may lie far apart", tensor.name,
                        most_lines);
    stored.poison();
    return buffer;
}

} // namespace

void check_request(const Program& program, const RunOptions& options) {
    for (const auto& [name, array] : options.inputs)
        named(program, name, true);
    for (const std::string& name : options.keep)
        named(program, name, false);
    if (options.c_is_d)
        require_same_layout(named(program, "C", true), named(program, "D", false));

    double elements = 0;
    for (const Tensor& tensor : program.tensors) {
        const auto& [batches, rows, columns] = tensor.shape;
        elements +=
            static_cast<double>(batches.value) * static_cast<double>(rows.value) * static_cast<double>(columns.value);
    }
    if (elements > most_elements)
        throw bad_input("too large to run: the tensors and intermediate results hold {} elements, and the limit is {}",
                        elements, most_elements);
}

std::vector<reference::Values> prepare_memory(const Program& program, const LaunchRecipe& recipe,
                                              const RunOptions& options, Memory& memory) {
    std::vector<reference::Values> inputs(program.tensors.size());
    const InputDrawer drawer(program, options);
    const std::set<TensorId> needed = needed_tensors(program);
    const auto fill = [&](TensorId id) {
        const Tensor& tensor = program[id];
        StoredTensor stored(tensor, allocate_poisoned(tensor, options, memory));
        if (const auto given = options.inputs.find(tensor.name); given != options.inputs.end())
            return store_given(tensor, given->second, stored);
        if (needed.contains(id))
            stored.store(drawer.draw(id));
        return stored.load();
    };
    for (std::uint32_t i = 0; i < inputs.size(); ++i) {
        const Tensor& tensor = program.tensors[i];
        if (tensor.kind == Tensor::Kind::input)
            inputs[i] = fill(TensorId{i});
        else if (options.c_is_d && tensor.name == "D")
            memory.alias("D", "C");
        else if (tensor.kind == Tensor::Kind::output)
            allocate_poisoned(tensor, options, memory);
    }
    for (const LaunchRecipe::Workspace& workspace : recipe.workspaces) {
        const std::uint64_t bytes = workspace_tensor(workspace, sizes_of(program)).bytes();
        if (bytes > largest_workspace)
            throw bad_input("too large to run: the workspace needs {} bytes, and the limit is {}", bytes,
                            largest_workspace);
        std::ranges::fill(memory.allocate(workspace.name, bytes).bytes(), poison_of(workspace.dtype));
    }
    return inputs;
}

} // namespace gemmery
