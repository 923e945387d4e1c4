// Decides how each loop of a nest runs. A loop takes a tile of its index at a time if each of its reductions either is
// a product of a matrix with the line index and one with the run index, or does not depend on the run index at all. Any
// other loop is serial, which can compute anything.

#include "plan/tile_program.hpp"

#include "plan/map.hpp"
#include "plan/operand.hpp"
#include "plan/work_map.hpp"

#include <algorithm>
#include <map>

namespace gemmery::amdgpu {
namespace {

using Route = MatrixOperand::Route;

/// An inner product with at most so many terms keeps its line operand in registers.
constexpr std::int64_t most_whole_terms = 640;

/// A barrier has 64 bits for LDS buffers, and each operand has two buffers.
constexpr std::size_t most_lds_operands = 32;

class TileProgramBuilder {
public:
    TileProgramBuilder(const GeneratorFacts& facts, std::span<const Tensor> tensors, const Nest& nest,
                       const Mapping& mapping)
        : facts_(facts), tensors_(tensors), nest_(nest), expressions_(nest.expressions), line_(mapping.line),
          program_{.mapping = mapping} {}

    std::optional<TileProgram> build() && {
        const IndexId run = program_.mapping.run;
        if (program_.mapping.loops_over_run) {
            std::array<std::vector<Loop>, 2> loops; // outside and inside the loop over the run
            for (const Loop& loop : nest_.loops) {
                const auto inside = std::ranges::count_if(
                    loop.reductions, [&](NodeId id) { return expressions_[id].depends.contains(run); });
                if (inside != 0 && inside != std::ssize(loop.reductions))
                    return std::nullopt;
                loops[inside != 0 ? 1 : 0].push_back(loop);
            }
            program_.ops = add_loops(loops[0], {run});
            Loop tiles{.index = run};
            std::ranges::copy_if(nest_.where, std::back_inserter(tiles.where),
                                 [&](const Constraint& each) { return each.margin.indices().contains(run); });
            const int id = add_loop(TileLoop::Kind::output, tiles, -1);
            std::vector<TileOp> body = add_loops(loops[1], {run, id, true});
            body.push_back(store());
            program_.loops[id].body = std::move(body);
            program_.ops.push_back({TileOp::Kind::loop, id});
        } else {
            program_.ops = add_loops(nest_.loops, {run});
            program_.ops.push_back(store());
        }
        if (!possible_ || !repeats_alike() || !place_block_reductions())
            return std::nullopt;
        program_.nest = nest_;
        program_.ragged = find_ragged_lines(tensors_, program_);
        program_.can_exchange_results = can_exchange_results();
        count_totals(tensors_, program_);
        return std::move(program_);
    }

private:
    /// The surroundings of a list of loops.
    struct Surroundings {
        IndexId run{};
        int loop = -1;       ///< the loop whose index is `run`, or -1 for the kernel's
        bool direct = false; ///< the list is that loop's own body, with no serial loop in between
    };
    /// How a sum is computed. With the tuning, this decides its rounding.
    struct Method {
        TileLoop::Kind kind{};
        std::optional<Route> route; ///< of its line operand, if it is a product
        bool is_rescaled = false;   ///< its weights follow a running maximum, not the final one
        bool is_lazy = false;       ///< that maximum is raised only now and then
        int loop = 0;

        bool operator==(const Method& other) const {
            return kind == other.kind && route == other.route && is_rescaled == other.is_rescaled &&
                   is_lazy == other.is_lazy;
        }
    };

    /// Each result must be a 32-bit product, or constant along the run. LDS must be free by the time of the stores,
    /// which rules out a loop over the run.
    bool can_exchange_results() const {
        const auto is_result = [&](NodeId id) { return is_reduction(expressions_[id].op); };
        return program_.mapping.uses_matrix() && !program_.mapping.loops_over_run &&
               std::ranges::all_of(expressions_.cone(nest_.roots(), is_result), [&](NodeId id) {
                   return !is_result(id) || !expressions_[id].depends.contains(program_.mapping.run) ||
                          (methods_.find(id)->second.route && expressions_[id].type != DType::f64);
               });
    }

    bool has_reductions(NodeId value) const {
        return std::ranges::any_of(expressions_.cone({&value, 1}),
                                   [&](NodeId id) { return is_reduction(expressions_[id].op); });
    }

    /// A product's matrices by axis: the first has the run index but not the line index, and the second the reverse.
    /// Empty if they do not separate so.
    std::optional<std::array<NodeId, 2>> matrices_of(const Node& dot, IndexId run) const {
        const IndexSet both = IndexSet(line_) | run;
        const auto names_both = [&](const Constraint& each) { return each.margin.indices().contains(both); };
        if (dot.op != Op::dot || !program_.mapping.uses_matrix() || std::ranges::any_of(dot.where, names_both))
            return std::nullopt;
        for (std::size_t first = 0; first < 2; ++first) {
            const std::array matrices{dot.operands[first], dot.operands[1 - first]};
            if ((expressions_[matrices[0]].depends & both) == run &&
                (expressions_[matrices[1]].depends & both) == line_ && !has_reductions(matrices[0]))
                return matrices;
        }
        return std::nullopt;
    }

    TileLoop::Kind classify(const Loop& loop, const Surroundings& frame) const {
        const auto is_product = [&](NodeId id) { return matrices_of(expressions_[id], frame.run).has_value(); };
        const auto suits_tiles = [&](NodeId id) {
            return !expressions_[id].depends.contains(frame.run) || is_product(id);
        };
        if (program_.mapping.style == Mapping::Style::one_term_a_time ||
            !std::ranges::all_of(loop.reductions, suits_tiles))
            return TileLoop::Kind::serial;
        const Affine& extent = expressions_[loop.index].extent;
        const bool whole = frame.direct && program_.mapping.style == Mapping::Style::matrix && loop.where.empty() &&
                           loop.guards.empty() && extent.is_constant() && extent.constant() >= 1 &&
                           extent.constant() <= most_whole_terms && std::ranges::all_of(loop.reductions, is_product);
        return whole ? TileLoop::Kind::whole : TileLoop::Kind::tiles;
    }

    int add_loop(TileLoop::Kind kind, const Loop& loop, int frame) {
        const auto names_line = [&](const Constraint& each) { return each.margin.indices().contains(line_); };
        program_.loops.push_back(
            {.kind = kind,
             .terms = {loop.index, loop.where, {}, loop.reductions, loop.maximum, loop.rescaled, loop.guards},
             .frame = frame,
             // A loop with no terms would cost nothing, so fusion would move any amount of work into it.
             .expected_terms = std::max(expected_count(expressions_, loop.index, loop.where), 1.0),
             .follows_lines = std::ranges::any_of(loop.where, names_line)});
        return static_cast<int>(program_.loops.size() - 1);
    }

    std::vector<TileOp> add_loops(std::span<const Loop> loops, const Surroundings& frame) {
        std::vector<TileOp> ops;
        for (const Loop& loop : loops) {
            const TileLoop::Kind kind = classify(loop, frame);
            const int id = add_loop(kind, loop, frame.loop);
            const bool serial = kind == TileLoop::Kind::serial;
            const Surroundings inside =
                serial ? Surroundings{frame.run, frame.loop} : Surroundings{loop.index, id, true};
            std::vector<TileOp> body = add_loops(loop.inner, inside);
            std::vector<TileOp> products = add_reductions(loop, id, frame, body);
            if (kind == TileLoop::Kind::whole) {
                program_.loops[frame.loop].before.push_back({TileOp::Kind::loop, id});
                std::ranges::copy(products, std::back_inserter(ops));
            } else {
                std::ranges::copy(products, std::back_inserter(body));
                ops.push_back({TileOp::Kind::loop, id});
            }
            program_.loops[id].body = std::move(body);
        }
        return ops;
    }

    std::optional<SoftmaxTerms> softmax_of(const Loop& loop) const {
        const auto users = [&](NodeId id) {
            std::vector<NodeId> found;
            for (const NodeId other : expressions_.cone(nest_.roots()))
                found.insert(found.end(), std::ranges::count(expressions_[other].operands, id), other);
            return found;
        };
        const NodeId term = expressions_[*loop.maximum].operands[0];
        const Node& node = expressions_[term];
        const std::vector<NodeId> uses = users(term);
        const IndexSet both = IndexSet(line_) | loop.index;
        if (node.type != DType::f32 || expressions_[*loop.maximum].type != DType::f32 || !node.depends.contains(both) ||
            uses.size() != 2 || expressions_[uses[1]].op != Op::weight ||
            expressions_[uses[1]].operands[1] != loop.maximum)
            return std::nullopt;
        // A weight above 1 could overflow a narrow type.
        for (const NodeId user : users(uses[1]))
            if (bits_of(expressions_[user].type) < 16)
                return std::nullopt;
        for (std::size_t at = 0; at < 2 && node.op == Op::mul; ++at)
            if (!expressions_[node.operands[1 - at]].depends.contains(loop.index) &&
                expressions_[node.operands[at]].depends.contains(both))
                return SoftmaxTerms{node.operands[at], node.operands[1 - at], uses[1]};
        return SoftmaxTerms{term, {}, uses[1]};
    }

    /// Adds the plain reductions and the maps to `body`, and returns the products.
    std::vector<TileOp> add_reductions(const Loop& loop, int id, const Surroundings& frame, std::vector<TileOp>& body) {
        const TileLoop::Kind kind = program_.loops[id].kind;
        const bool is_over_row = kind == TileLoop::Kind::tiles && frame.loop < 0;
        MapCounter counter(tensors_, expressions_, line_, kind == TileLoop::Kind::serial ? frame.run : loop.index,
                           is_over_row ? &row_loads_ : nullptr);
        if (kind == TileLoop::Kind::tiles && program_.mapping.uses_matrix() && loop.maximum)
            if (const std::optional<SoftmaxTerms> terms = program_.loops[id].softmax = softmax_of(loop)) {
                counter.assume(terms->weights, 3); // an fma, and an exponential at half the rate
                if (terms->factor)
                    counter.assume(expressions_[terms->weights].operands[0], 0);
            }
        const std::size_t first_group = program_.groups.size();
        const std::size_t first_operand = program_.operands.size();
        for (const NodeId reduction : loop.reductions) {
            const Node& node = expressions_[reduction];
            Method method{.kind = kind, .is_rescaled = std::ranges::count(loop.rescaled, reduction) != 0, .loop = id};
            method.is_lazy = method.is_rescaled && program_.loops[id].softmax;
            if (const auto matrices = kind != TileLoop::Kind::serial ? matrices_of(node, frame.run) : std::nullopt) {
                method.route = add_product(loop, id, frame, reduction, *matrices, first_group);
            } else {
                Map map = counter.count(node.operands, node.type);
                map.instructions += program_.loops[id].softmax && reduction == loop.maximum ? 0.5
                                    : node.op == Op::dot                                    ? 2
                                                                                            : 1;
                body.push_back({TileOp::Kind::reduce, static_cast<int>(reduction), add_map(std::move(map))});
                program_.slow_products += has_two_matrices(expressions_, node) ? 1 : 0;
            }
            methods_.emplace(reduction, method);
        }
        for (std::size_t at = first_operand; at < program_.operands.size(); ++at)
            if (MatrixOperand& operand = program_.operands[at]; operand.route != Route::lds) {
                operand.map = counter.count(operand);
                body.push_back({TileOp::Kind::map, static_cast<int>(at)});
            }
        std::vector<TileOp> products;
        for (std::size_t group = first_group; group < program_.groups.size(); ++group)
            products.push_back({TileOp::Kind::mma, static_cast<int>(group)});
        return products;
    }

    int add_map(Map map) {
        for (const Map::Access& access : map.accesses)
            if (access.width > 1)
                program_.narrowest_bits = std::min(program_.narrowest_bits, access.bits);
        program_.maps.push_back(std::move(map));
        return static_cast<int>(program_.maps.size() - 1);
    }

    Route add_product(const Loop& loop, int id, const Surroundings& frame, NodeId node, std::array<NodeId, 2> matrices,
                      std::size_t first_group) {
        const Node& dot = expressions_[node];
        const bool whole = program_.loops[id].kind == TileLoop::Kind::whole;
        const Route route = !has_reductions(matrices[1])          ? (whole ? Route::fragments : Route::lds)
                            : loop.inner.empty() && !loop.maximum ? Route::fragments
                                                                  : Route::results;
        const Factors factors = choose_factors(facts_, tensors_, expressions_, dot, matrices, route == Route::lds);
        auto group = std::find_if(program_.groups.begin() + static_cast<std::ptrdiff_t>(first_group),
                                  program_.groups.end(), [&](const ProductGroup& each) {
                                      return each.types == factors.types && each.sum_type == factors.sum_type &&
                                             each.scaled == factors.scaled &&
                                             each.partial_terms == factors.partial_terms && each.line_route == route;
                                  });
        if (group == program_.groups.end())
            group = program_.groups.insert(group, {factors.types, factors.sum_type, factors.scaled,
                                                   factors.partial_terms, id, frame.loop, whole, route});

        ProductGroup::Member member{node};
        for (int axis = 0; axis < 2; ++axis) {
            MatrixOperand operand{.rows = axis == run_axis ? frame.run : line_,
                                  .depth = loop.index,
                                  .source = {.axis = axis,
                                             .tensor_name = matrices[axis] == dot.operands[0] ? 'A' : 'B',
                                             .moves_rows = whole},
                                  .route = axis == run_axis ? Route::lds : route,
                                  .group = static_cast<int>(group - program_.groups.begin())};
            if (const std::optional<NodeId> scales = factors.scales[axis]) {
                MatrixOperand blocks = operand;
                blocks.source.k_per_element = factors.scaled ? mx_block : factors.partial_terms;
                member.scales[axis] = add_operand(blocks, *scales, expressions_[*scales].type, loop, *group);
            }
            member.values[axis] = add_operand(operand, factors.values[axis], factors.types[axis], loop, *group);
        }
        group->members.push_back(member);
        return route;
    }

    int add_operand(MatrixOperand operand, NodeId value, DType type, const Loop& loop, ProductGroup& group) {
        for (const int known : group.operands)
            if (program_.operands[known].value == value && program_.operands[known].source.axis == operand.source.axis)
                return known;
        operand.value = value;
        operand.type = type;
        operand.source.bits = operand.source.stored_bits = bits_of(type);

        // Lanes go past the ends of the tile's indices, so their ranges prove nothing.
        std::vector<Index> open(expressions_.indices().begin(), expressions_.indices().end());
        for (const IndexId index : {operand.rows, operand.depth})
            open[static_cast<std::size_t>(index)].extent = any_extent;
        add_check(operand.nonzero, Constraint::less(loop.index, expressions_[loop.index].extent), open);
        const IndexId other = operand.source.axis == run_axis ? line_ : program_.run_of(group.frame);
        for (const Constraint& constraint : loop.where) {
            // A condition that names the other matrix's rows is masked there. This matrix need only be finite, but a
            // key outside the loop's range might not be, so it is masked to that range.
            const std::optional<Bound> bound = solve(constraint, loop.index);
            if (!constraint.margin.indices().contains(other))
                add_check(operand.nonzero, constraint, open);
            else if (bound && bound->kind == Bound::Kind::first)
                add_check(operand.nonzero, Constraint::at_most(program_.mapping.range_first, loop.index), open);
            else if (bound)
                add_check(operand.nonzero, Constraint::less(loop.index, program_.mapping.range_end), open);
        }
        analyse(tensors_, expressions_, open, operand);
        if (!operand.stored)
            operand.quantised = as_quantised(facts_, expressions_, value, type);
        // Past the end of K a quantised run is finite but not 0, so no valid term may share that run.
        const auto cuts_a_run = [&](const Check& check) {
            return cuts_runs(check, loop.index, operand.source.widest_load);
        };
        operand.may_skip_lds = operand.may_stream && operand.source.k_contiguous && operand.source.k_per_element == 1 &&
                               operand.source.bits != 6 &&
                               (operand.stored || (operand.quantised && loop.where.empty() &&
                                                   std::ranges::none_of(operand.nonzero, cuts_a_run)));

        const int id = static_cast<int>(program_.operands.size());
        if (operand.route == Route::lds) {
            std::vector<int>& moved = program_.loops[group.whole ? group.frame : group.loop].lds_operands;
            moved.push_back(id);
            possible_ &= moved.size() <= most_lds_operands;

            if (!operand.stored)
                operand.map =
                    MapCounter(tensors_, expressions_, operand.source.k_contiguous ? operand.rows : operand.depth,
                               operand.contiguous())
                        .count(operand);
        }
        program_.operands.push_back(std::move(operand));
        group.operands.push_back(id);
        return id;
    }

    TileOp store() {
        const IndexId run = program_.mapping.run;
        MapCounter counter(tensors_, expressions_, line_, run, &row_loads_);
        const auto tensor_of = [&](const Store& each) -> const Tensor& {
            return tensors_[static_cast<std::size_t>(each.target.tensor)];
        };
        Map map = counter.count(nest_.roots(), tensor_of(nest_.stores[0]).dtype);
        for (const Store& each : nest_.stores) {
            map.accesses.push_back(counter.describe(each.target));
            map.accesses.back().stores = true;
            // Lanes must not share a byte.
            const Tensor& tensor = tensor_of(each);
            if (const int packing = packing_of(tensor.dtype); packing > 1) {
                program_.store_packing = std::max(program_.store_packing, packing);
                const Affine& packed = each.target.subscripts[tensor.contiguous_axis().value()];
                possible_ &= packed.plain_index() == run || packed.is_constant();
            }
        }
        return {TileOp::Kind::store, 0, add_map(std::move(map))};
    }

    /// Block reductions are computed in the epilogue, along the run. False if one cannot be.
    bool place_block_reductions() {
        for (const Node& node : expressions_.nodes()) {
            if (is_block_reduction(node.op) && node.integer.plain_index() != program_.mapping.run)
                return false;
            if (is_block_reduction(node.op))
                program_.run_block = std::max(program_.run_block, static_cast<int>(std::min(node.number, 0x1p20)));
        }
        const auto is_block = [&](NodeId id) { return is_block_reduction(expressions_[id].op); };
        return program_.run_block == 1 || std::ranges::none_of(expressions_.nodes(), [&](const Node& node) {
                   return is_reduction(node.op) && std::ranges::any_of(expressions_.cone(node.operands), is_block);
               });
    }

    /// A sum that is computed more than once must be computed in the same way, and in the same order.
    bool repeats_alike() {
        std::vector<std::pair<NodeId, NodeId>> pairs = nest_.repeated;
        for (const auto& [id, method] : methods_)
            if (methods_.count(id) > 1)
                pairs.emplace_back(id, id);
        for (const auto& [first, second] : pairs) {
            const auto model = methods_.find(first);
            for (const NodeId id : {first, second})
                for (auto [at, end] = methods_.equal_range(id); at != end && model != methods_.end(); ++at) {
                    if (at->second != model->second)
                        return false;
                    // Which tiles are streamed, and so their order, is only known as the kernel runs.
                    if (at->second.route && at->second.kind == TileLoop::Kind::tiles)
                        for (const int moved : program_.loops[at->second.loop].lds_operands)
                            program_.operands[moved].may_stream = false;
                }
        }
        return true;
    }

    const GeneratorFacts& facts_;
    std::span<const Tensor> tensors_;
    const Nest& nest_;
    const Expressions& expressions_;
    IndexId line_;
    TileProgram program_;
    std::multimap<NodeId, Method> methods_;
    std::vector<TensorAccess> row_loads_;

    bool possible_ = true;
};

} // namespace

bool has_two_matrices(const Expressions& expressions, const Node& node) {
    if (node.op != Op::dot)
        return false;
    const IndexSet a = expressions[node.operands[0]].depends;
    const IndexSet b = expressions[node.operands[1]].depends;
    return !a.contains(b) && !b.contains(a);
}

double TileProgram::expected(IndexId index) const {
    const double all = expected_count(nest.expressions, index, {});
    if (!ragged || (index != mapping.line && index != ragged->group))
        return all;
    // With fewer lines than groups, the other groups are empty.
    const auto lines = static_cast<double>(ragged->capacity.value());
    return std::min(all, index == ragged->group ? lines : lines / std::max(expected(ragged->group), 1.0));
}

std::optional<TileProgram> build_tile_program(const GeneratorFacts& facts, std::span<const Tensor> tensors,
                                              const Nest& nest, const Mapping& mapping) {
    return TileProgramBuilder(facts, tensors, nest, mapping).build();
}

} // namespace gemmery::amdgpu
