#include "plan/map.hpp"

#include <gemmery/arithmetic.hpp>

#include <algorithm>
#include <map>

namespace gemmery::amdgpu {
namespace {

/// Roughly how many instructions widen one element from this type, or round one to it.
int conversion(DType type) { return bits_of(type) >= 32 ? 0 : bits_of(type) == 16 ? 1 : is_integer(type) ? 2 : 9; }

double rounding(DType type) { return bits_of(type) == 16 ? 0.5 : conversion(type); }

int instructions_of(const Expressions& expressions, const Node& node) {
    if (node.op == Op::div && node.type == DType::f32 && expressions[node.operands[1]].op == Op::constant)
        return 1;
    const int function = node.type == DType::f64 ? 30 : 0;
    switch (node.op) {
    case Op::constant:
    case Op::scale: return 0; // by 1, or as part of an fma
    case Op::load: return conversion(node.type);
    case Op::cast: return 2 * conversion(node.type);
    case Op::exp: return function + 3;
    case Op::weight: return function + 4;
    case Op::sigmoid:
    case Op::silu: return function + 7;
    case Op::div:
    case Op::log:
    case Op::sqrt:
    case Op::rsqrt:
    case Op::gelu: return function + 9;
    case Op::tanh: return function + 14;
    case Op::block_sum:
    case Op::block_largest:
    case Op::block_smallest: return 2;
    default: return is_reduction(node.op) ? 0 : 1;
    }
}

/// Whether the value is a group's length, such as `end[e] - end[e-1]`. All the groups then share one axis.
bool is_run_length(const Affine& value) {
    const std::span<const Affine::Term> terms = value.terms();
    return terms.size() == 2 && terms[0].kind == Affine::Term::Kind::table && terms[1].kind == terms[0].kind &&
           terms[0].table == terms[1].table && terms[0].factor == -terms[1].factor;
}

double elements_of(const Tensor& tensor) {
    double all = 1;
    for (const Affine& extent : tensor.shape)
        all *= static_cast<double>(std::max<std::int64_t>(extent.value(), 0));
    return all;
}

/// The nodes that are computed when the scalars have the values that guide the plan: not those that are scaled by 0.
std::vector<NodeId> active_nodes(std::span<const Tensor> tensors, const Expressions& expressions,
                                 std::span<const NodeId> values, const std::function<bool(NodeId)>& is_leaf) {
    return expressions.cone(values, [&](NodeId id) {
        const Node& node = expressions[id];
        return is_leaf(id) ||
               (node.op == Op::scale &&
                tensors[static_cast<std::size_t>(expressions[node.operands[1]].access.tensor)].value == 0);
    });
}

} // namespace

Map::Access MapCounter::describe(const TensorAccess& access) const {
    const Tensor& tensor = tensors_[static_cast<std::size_t>(access.tensor)];
    int line_block = access.indices().contains(line_) ? 1 : std::numeric_limits<int>::max();
    const auto is_flat = [&](const Affine& subscript) { return slope(subscript, line_, 2 * line_block) == 0; };
    while (line_block < 1024 && std::ranges::all_of(access.subscripts, is_flat))
        line_block *= 2;
    return {.tensor = access.tensor,
            .bits = bits_of(tensor.dtype),
            .width = piece_width(tensor, access, {}, run_, longest_run),
            .line_block = line_block,
            .per_run = access.indices().contains(run_),
            .lines_adjacent = piece_width(tensor, access, {}, line_, 16) > 1};
}

Map MapCounter::count(std::span<const NodeId> values, DType type) {
    const auto is_leaf = [&](NodeId id) { return is_reduction(expressions_[id].op) || counted_.contains(id); };
    // Registers: a value lives until its last use, and all loads are issued before any is used.
    const std::vector<NodeId> all = expressions_.cone(values, is_leaf);
    std::map<NodeId, NodeId> last_use;
    for (const NodeId id : all)
        for (std::size_t at = 0; at < expressions_[id].operands.size() && !is_leaf(id); ++at)
            last_use[expressions_[id].operands[at]] = id;
    const auto registers = [&](NodeId id) {
        const Node& node = expressions_[id];
        return !node.depends.contains(run_) || is_reduction(node.op) ? 0 : node.type == DType::f64 ? 2 : 1;
    };
    Map map{.instructions = rounding(type), .live = 1};
    int live = 0;
    for (const NodeId id : all) {
        live += registers(id);
        for (const NodeId operand : expressions_[id].operands)
            if (const auto use = last_use.find(operand); use != last_use.end() && use->second == id) {
                live -= registers(operand);
                last_use.erase(use);
            }
        map.live = std::max(map.live, live);
    }

    const std::vector<NodeId> active = active_nodes(tensors_, expressions_, values, is_leaf);
    for (const NodeId id : active) {
        const Node& node = expressions_[id];
        if (!counted_.insert(id).second)
            continue;
        // What follows from a block reduction alone is the same along the block.
        const auto is_blockwise = [&](NodeId operand) {
            return !expressions_[operand].depends.contains(run_) || blockwise_.contains(operand);
        };
        if (is_block_reduction(node.op) ||
            (!node.operands.empty() && !is_reduction(node.op) && std::ranges::all_of(node.operands, is_blockwise)))
            blockwise_.insert(id);
        if (!is_block_reduction(node.op) && (!node.depends.contains(run_) || blockwise_.contains(id)))
            map.per_line += instructions_of(expressions_, node);
        else
            map.instructions += assumed_.contains(id) ? assumed_.at(id) : instructions_of(expressions_, node);
        if (node.op != Op::load || node.access.subscripts.empty())
            continue;
        map.accesses.push_back(describe(node.access));
        if (row_loads_ != nullptr) {
            map.accesses.back().repeats = std::ranges::count(*row_loads_, in_row(node.access, run_)) != 0;
            row_loads_->push_back(in_row(node.access, run_));
        }
    }
    return map;
}

void MapCounter::assume(NodeId id, double instructions) { assumed_[id] = instructions; }

TensorAccess in_row(TensorAccess access, IndexId index) {
    for (Affine& subscript : access.subscripts)
        subscript = subscript.replaced(index, static_cast<IndexId>(IndexSet::capacity - 1));
    return access;
}

Map MapCounter::count(const MatrixOperand& operand) {
    Map map = count({&operand.value, 1}, operand.type);
    if (operand.quantised)
        map.instructions = operand.quantised->instructions;
    return map;
}

namespace {

/// The first value and the end of an index's range, when the other indices are at the fraction `progress` of theirs.
std::array<std::int64_t, 2> expected_range(const Expressions& expressions, IndexId index,
                                           std::span<const Constraint> where, double progress) {
    constexpr std::int64_t unlimited_guess = 4096;
    const auto extent_of = [](const Index& each) {
        return each.extent.is(Index::unlimited) ? unlimited_guess : each.extent.value();
    };
    const std::int64_t extent = extent_of(expressions[index]);
    std::array<std::int64_t, 2> range{0, extent};
    for (const Constraint& constraint : where) {
        const std::optional<Bound> bound = solve(constraint, index);
        if (!bound)
            continue;
        Affine known = bound->value;
        IndexSet groups;
        for (const Affine::Term& term : bound->value.terms())
            if (Affine(term).reads_tables()) {
                known = known - Affine(term);
                groups |= term.indices();
            }
        std::int64_t shares = 1; // the groups share the lines among them
        for (const IndexId group : groups)
            shares *= std::max<std::int64_t>(extent_of(expressions[group]), 1);
        const auto known_at = [&](double part) {
            std::vector<Affine> point;
            for (const Index& each : expressions.indices())
                point.emplace_back(static_cast<std::int64_t>(
                    part * static_cast<double>(std::max<std::int64_t>(extent_of(each) / shares - 1, 0))));
            return known.replaced(point).value();
        };
        std::int64_t value = known_at(progress);
        if (is_run_length(bound->value))
            value = ceil_div(extent, shares);
        else if (bound->value.reads_tables() && known.indices().empty())
            continue;
        else if (bound->value.reads_tables()) // as in `j <= i + len[b] - count[b]`, where the last line reaches the end
            value += extent - 1 - (known_at(1) - known_at(0));
        range = bound->kind == Bound::Kind::first ? std::array{std::max(range[0], value), range[1]}
                                                  : std::array{range[0], std::min(range[1], value)};
    }
    return range;
}

} // namespace

double expected_count(const Expressions& expressions, IndexId index, std::span<const Constraint> where) {
    const auto count_at = [&](double progress) {
        const auto [first, end] = expected_range(expressions, index, where, progress);
        return static_cast<double>(std::max<std::int64_t>(end - first, 0));
    };
    // The middle row is typical, except under a mask like `k <= t - T/2`, which leaves that row empty. There the count
    // averages a quarter of the longest row's.
    const double middle = count_at(0.5);
    return where.empty() ? middle : std::max({middle, count_at(0) / 4, count_at(1) / 4});
}

void count_totals(std::span<const Tensor> tensors, TileProgram& program) {
    const Expressions& expressions = program.nest.expressions;
    const auto points = [&](IndexSet indices) {
        double product = 1;
        for (const IndexId index : indices)
            product *= program.expected(index);
        return product;
    };
    // Of a loop's range, the share that any line reads: under a window, the last few keys.
    const auto share_of = [&](IndexSet indices) {
        double share = 1;
        for (const TileLoop& loop : program.loops)
            if (const IndexId index = loop.terms.index;
                indices.contains(index) && !loop.terms.where.empty() && loop.kind != TileLoop::Kind::output) {
                const auto [first, end] = expected_range(expressions, index, loop.terms.where, 0);
                const auto [last_first, last_end] = expected_range(expressions, index, loop.terms.where, 1);
                share = std::min(share, static_cast<double>(std::max<std::int64_t>(
                                            std::max(end, last_end) - std::min(first, last_first), 0)) /
                                            std::max(program.expected(index), 1.0));
            }
        return share;
    };
    std::map<TensorId, double> touched;
    for (const Store& store : program.nest.stores)
        touched[store.target.tensor] += points(store.target.indices());
    for (const NodeId id : active_nodes(tensors, expressions, program.nest.roots(), [](NodeId) { return false; })) {
        const Node& node = expressions[id];
        if (node.op == Op::load && !node.access.subscripts.empty())
            touched[node.access.tensor] += points(node.depends) * share_of(node.depends);
        if (node.op == Op::dot)
            program.flop += 2 * points(node.depends) * expected_count(expressions, node.index, node.where);
    }
    for (const auto& [id, elements] : touched) {
        const Tensor& tensor = tensors[static_cast<std::size_t>(id)];
        program.memory_bytes += std::min(elements, elements_of(tensor)) * bits_of(tensor.dtype) / 8;
    }
}

} // namespace gemmery::amdgpu
