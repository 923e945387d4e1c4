// A chain keeps one axis across lanes from its first product to its output. Each wave owns some
// indices of that axis, so a result is already where the next product wants its side 1, and a row
// never leaves its wave. Tiles start generous and shrink until the kernel fits the chip.
//
// A product may be computed twice, as the scores are for a softmax that is stored: once for their
// maximum, and once for the result. Both must give the same bits, or exp(score - maximum) can be far
// from 1 at the maximum. So such a kernel sums every product in the order of K, at one depth.

#include "plan/chain.hpp"

#include "plan/arithmetic.hpp"

#include <algorithm>
#include <set>
#include <utility>

namespace gemmery::amdgpu {
namespace {

constexpr int side = 16;
constexpr std::size_t most_products = 16;

struct ChainShape {
    Axis run_axis = column_axis;
    Tiling tiling;
    int depth = 64; ///< in 16-bit elements
    bool depth_is_fixed = false;
    bool sums_in_order = false;
    bool shallow_instruction = false; ///< the matrix instruction with the least K, instead of the table's first
};

class ChainPlanner {
public:
    ChainPlanner(const Machine& machine, const Dataflow& flow, const Choices& choices, const ChainShape& shape,
                 Faults& faults)
        : machine_(machine), flow_(flow), choices_(choices), shape_(shape), faults_(faults) {}

    Stage plan() {
        stage_.frame = frame(flow_.output(), shape_.run_axis, shape_.tiling, Use::output);
        // The order of a row sum follows the layout, which another kernel may take from its products.
        const auto& matrices = machine_.chip.matrix;
        if (const auto matrix = std::ranges::find(matrices, side, &MatrixInstruction::m);
            !layout_ && shape_.sums_in_order && matrix != matrices.end())
            layout_ = result_layout(*matrix);
        if (!layout_)
            layout_ = {.side = side, .depth = side, .run = 4, .groups = machine_.chip.wave_size / side, .bits = 32};
        stage_.layout = *layout_;
        if (faults_.any())
            return std::move(stage_);

        int peak = vgprs(stage_.frame, 1);
        for (const Reduction& reduction : stage_.reductions)
            peak = std::max(peak, vgprs(reduction.frame, reduction.frame.tiling.fragments[0]));
        const int row_results = 2 * static_cast<int>(stage_.reductions.size()) * shape_.tiling.fragments[1];
        stage_.resources = {.vgprs = peak + row_results, .lds_bytes = lds_bytes_, .waves = shape_.tiling.wave_count()};
        check_resources(machine_.chip, stage_.resources, faults_);
        return std::move(stage_);
    }

    /// After `plan`.
    bool repeats_a_product() const { return std::set(products_.begin(), products_.end()).size() < products_.size(); }

private:
    /// What a frame is for. As side 0 of a product, it does not have the chain's axis across its lanes.
    enum class Use : std::uint8_t { output, swept, side_0 };

    void refuse(TensorId id, std::string_view reason) {
        const Tensor& tensor = flow_[id];
        throw bad_input(tensor.place, "'{0}' cannot stay on chip: {1}; list '{0}' as an output", tensor.name, reason);
    }

    Frame frame(TensorId root, Axis run_axis, const Tiling& tiling, Use use) {
        Frame result{root, run_axis, tiling, {}};
        for (const TensorId id : flow_.cone(root)) {
            const Op* op = flow_.producer(id);
            if (op == nullptr || (op->kind != OpKind::gemm && !is_reduction(op->kind)))
                continue;
            if (use == Use::side_0)
                refuse(root, "a product can take only one operand from earlier products or row operations");
            if (op->kind == OpKind::gemm) {
                for (const Axis axis : {row_axis, column_axis})
                    if (flow_[id].broadcasts(axis) && !flow_[root].broadcasts(axis))
                        refuse(id, "it is a product that is then repeated along an axis");
                result.products.push_back(product(*op, run_axis, tiling, use));
            } else {
                if (run_axis != column_axis || flow_[id].broadcasts(row_axis) != flow_[root].broadcasts(row_axis))
                    refuse(id, "its rows would be spread over several waves");
                reduce(*op);
            }
        }
        return result;
    }

    void reduce(const Op& op) {
        if (std::ranges::find(stage_.reductions, op.out, &Reduction::out) != stage_.reductions.end())
            return;
        Tiling tiling = shape_.tiling;
        tiling.fragments[0] = static_cast<int>(
            std::min<std::int64_t>(shape_.depth / side, ceil_div(flow_[op.a].shape[column_axis].value, side)));
        Frame rows = frame(op.a, column_axis, tiling, Use::swept);
        stage_.reductions.push_back({op.kind, op.out, std::move(rows)});
    }

    const MatrixInstruction& instruction(const ProductRequest& request) {
        std::vector<const MatrixInstruction*> usable = usable_instructions(request);
        if (shape_.shallow_instruction)
            std::ranges::stable_sort(usable, {}, &MatrixInstruction::k);
        for (const MatrixInstruction* matrix : usable)
            if (matrix->m == side) {
                const FragmentLayout layout = result_layout(*matrix);
                if (layout_ && layout_->run != layout.run)
                    refuse(request.problem.out, "its type is laid out unlike the kernel's other products");
                layout_ = layout;
                return *matrix;
            }
        throw Error(Status::bad_input, {{.message = "a chain needs a MatrixInstruction that starts with 16,16",
                                         .rule = "MatrixInstruction"}});
    }

    int depth(const ProductProblem& problem, const MatrixInstruction& matrix, Use use) const {
        const int usual = shape_.depth * 16 / std::max({16, matrix.a_layout.bits, matrix.b_layout.bits});
        // Being resident is worth a deeper tile.
        const bool may_be_resident = problem.from_memory() && (use == Use::swept || shape_.sums_in_order);
        const int most = may_be_resident && problem.k <= 2 * usual ? 2 * usual : usual;
        const auto useful = static_cast<int>(std::clamp<std::int64_t>(problem.k, 1, most));
        return choices_.depth.value_or(round_up(useful, least_depth(problem, matrix)));
    }

    void refuse_pipeline_choices() const {
        Faults faults(Faults::Detail::explain);
        const auto require = [&](std::string_view name, std::optional<int> choice, int only) {
            if (choice.value_or(only) != only)
                faults.add(name, "a product within a chain has no pipeline to tune; set {}={}, or leave it out", name,
                           only);
        };
        require("PrefetchGlobalRead", choices_.global_prefetch, 0);
        require("PrefetchLocalRead", choices_.local_prefetch, 0);
        require("1LDSBuffer", choices_.single_buffer, 1);
        require("DirectToLds", choices_.direct_to_lds, 0);
        faults.refuse_if_any();
    }

    /// A running softmax rounds its exponentials to 8 bits where the program allows it and the chip can use them.
    ProductProblem problem_of(const Op& op, Axis run_axis) const {
        const int side_1 = run_axis == column_axis ? 0 : 1;
        if (const std::optional<DType> exponentials = flow_.program().exponentials_type(op, side_1)) {
            std::array types{flow_[op.a].dtype, flow_[*op.b].dtype};
            types[side_1] = *exponentials;
            const ProductProblem narrow = flow_.product(op, run_axis, types);
            if (std::ranges::any_of(machine_.chip.matrix, [&](const auto& matrix) { return narrow.fits(matrix); }))
                return narrow;
        }
        return flow_.product(op, run_axis);
    }

    ProductNode product(const Op& op, Axis run_axis, const Tiling& tiling, Use use) {
        const ProductProblem problem = problem_of(op, run_axis);
        products_.push_back(op.out);
        if (products_.size() > most_products)
            refuse(op.out, "the kernel would compute too many products");
        const bool packed = bits_of(flow_[op.a].dtype) < 8 || bits_of(flow_[*op.b].dtype) < 8;
        for (const ProductOperand& operand : problem.sides)
            if (!flow_[operand.tensor].in_memory() && (problem.scaled() || packed))
                refuse(operand.tensor, "a product of block-scaled or packed types takes both operands from memory");
        const ProductRequest request{machine_, problem, choices_};
        const MatrixInstruction& matrix = instruction(request);
        Tuning tuning = preferred_tuning(request, matrix, tiling, depth(problem, matrix, use));
        const Size& k = flow_[problem.sides[0].tensor].shape[problem.sides[0].k_axis];
        const bool resident = use == Use::swept && problem.from_memory() && k.name.empty() && k.value <= tuning.depth;
        const bool pipelined = problem.from_memory() && !resident && !shape_.sums_in_order;
        if (!pipelined)
            refuse_pipeline_choices();
        // Each tile of a chain starts its pipelines afresh, so they are kept short.
        tuning.local_prefetch = pipelined ? choices_.local_prefetch.value_or(0) : 0;
        if (!pipelined || (!choices_.single_buffer && choices_.direct_to_lds != 1)) {
            tuning.buffers = 1;
            tuning.direct = {};
        }

        ProductNode node{
            .plan = plan_product(machine_, problem, tuning, faults_), .resident = resident, .pipelined = pipelined};
        for (StreamPlan& stream : node.plan.streams)
            stream.lds_base += lds_bytes_;
        lds_bytes_ += node.plan.lds_bytes;
        for (int index = 0; index < 2 && !faults_.any(); ++index)
            if (!problem.sides[index].stream)
                compute_operand(node, index);
        return node;
    }

    void compute_operand(ProductNode& node, int index) {
        const ProductOperand& operand = node.plan.problem.sides[index];
        const Tuning& tuning = node.plan.tuning;
        const Tiling tiling{side, {tuning.depth / side, tuning.tiling.fragments[index]}, tuning.tiling.waves};
        const Op* op = flow_.producer(operand.tensor);
        node.running_softmax = index == 1 && op != nullptr && op->kind == OpKind::softmax &&
                               operand.k_axis == column_axis && node.plan.problem.accumulator == DType::f32;
        node.operands[index] = frame(node.running_softmax ? op->a : operand.tensor, operand.k_axis, tiling,
                                     index == 1 ? Use::swept : Use::side_0);
    }

    int vgprs(const Frame& frame, int strip) const {
        int held = 0;
        int working = evaluation_vgprs(flow_.live_registers(frame.root), *layout_, strip);
        for (const ProductNode& node : frame.products) {
            held += node.plan.accumulators;
            for (const StreamPlan& stream : node.plan.streams)
                if (node.resident)
                    held += address_registers(stream, 1, frame.tiling.fragments[stream.source.side]) +
                            (stream.source.side == 0 ? staging_registers(machine_, stream) : 0);
            // The operands are computed one after the other, and only their fragments are kept.
            int fragments = 0;
            int computing = 0;
            for (int index = 0; index < 2; ++index)
                if (const std::optional<Frame>& operand = node.operands[index]) {
                    computing = std::max(computing, vgprs(*operand, operand->tiling.fragments[0]));
                    fragments +=
                        operand->tiling.fragments[1] * (node.plan.steps * node.plan.fragment[index].registers() + 2);
                }
            working = std::max(working, node.plan.working_vgprs + fragments + computing);
        }
        return held + working;
    }

    const Machine& machine_;
    const Dataflow& flow_;
    const Choices& choices_;
    const ChainShape& shape_;
    Faults& faults_;
    Stage stage_;
    std::optional<FragmentLayout> layout_;
    int lds_bytes_ = 0;
    std::vector<TensorId> products_;
};

/// Halves whatever frees the most for the least. False if nothing is left.
bool shrink(ChainShape& shape, const Choices& choices) {
    std::array<int, 2>& fragments = shape.tiling.fragments;
    if (!choices.matrix && fragments[1] > 1)
        fragments[1] /= 2;
    else if (!shape.depth_is_fixed && shape.depth > 32)
        shape.depth /= 2;
    else if (!shape.shallow_instruction)
        shape.shallow_instruction = true;
    else if (!choices.matrix && fragments[0] > 1)
        fragments[0] = ceil_div(fragments[0], 2);
    else if (!shape.depth_is_fixed && shape.depth > side)
        shape.depth /= 2;
    else
        return false;
    return true;
}

Stage plan_along(const Machine& machine, const Dataflow& flow, const Choices& choices, int shared_depth,
                 Axis run_axis) {
    const Tensor& output = flow[flow.output()];
    const auto fragments = [&](Axis axis, int extent, int most) {
        return static_cast<int>(std::clamp<std::int64_t>(ceil_div(output.shape[axis].value, extent), 1, most));
    };
    // Every further tile along the run axis repeats the earlier products. Without any, small tiles fill the chip.
    const bool repeats_work = std::ranges::any_of(flow.cone(flow.output()), [&](TensorId id) {
        return flow.producer(id) != nullptr && elementwise_operands(*flow.producer(id)).empty();
    });
    constexpr int waves = 4;
    ChainShape shape{.run_axis = run_axis,
                     .tiling = {side,
                                {fragments(run_axis, side, repeats_work ? 8 : 2),
                                 fragments(other_axis(run_axis), side * waves, repeats_work ? 2 : 1)},
                                {1, waves}}};
    if (choices.matrix)
        shape.tiling = {side, choices.matrix->fragments, choices.matrix->waves};
    shape.depth_is_fixed = choices.depth.has_value();
    if (flow.shares_a_sum()) {
        shape.depth = shared_depth;
        shape.depth_is_fixed = shape.sums_in_order = shape.shallow_instruction = true;
    }
    while (true) {
        Faults faults(Faults::Detail::explain);
        ChainPlanner planner(machine, flow, choices, shape, faults);
        Stage stage = planner.plan();
        if (planner.repeats_a_product() && !std::exchange(shape.sums_in_order, true))
            continue;
        if (!faults.any())
            return stage;
        if (shrink(shape, choices))
            continue;
        Faults too_large(Faults::Detail::count);
        check_resources(machine.chip, stage.resources, too_large);
        if (too_large.any() && !choices.matrix && !choices.depth)
            throw bad_input(
                output.place,
                "the chain to '{}' is too long for one kernel's registers and LDS; list an intermediate as an output",
                output.name);
        faults.refuse_if_any();
    }
}

} // namespace

Stage plan_chain(const Machine& machine, const Dataflow& flow, const Choices& choices, int shared_depth) {
    Faults faults(Faults::Detail::explain);
    if (choices.matrix && choices.matrix->waves[0] != 1)
        faults.add("MatrixInstruction", "a chain keeps each row in one wave; end MatrixInstruction with 1,{}",
                   choices.matrix->waves[0] * choices.matrix->waves[1]);
    if (choices.splits > 1)
        faults.add("GlobalSplitU", "only a lone product from memory can be split; set GlobalSplitU=1");
    faults.refuse_if_any();

    // Stores are widest along the contiguous axis, but the chain may run only along the other.
    const Axis contiguous = flow[flow.output()].contiguous_axis();
    std::exception_ptr first_refusal;
    for (const Axis run_axis : {contiguous, other_axis(contiguous)}) {
        try {
            return plan_along(machine, flow, choices, shared_depth, run_axis);
        } catch (const Error&) {
            first_refusal = first_refusal ? first_refusal : std::current_exception();
        }
    }
    std::rethrow_exception(first_refusal);
}

int choose_shared_depth(const Machine& machine, const Program& program, const Choices& choices) {
    int depth = ChainShape{}.depth;
    for (const Op& op : program.ops) {
        if (!program[op.out].in_memory())
            continue;
        const Dataflow flow(program, op.out);
        for (; depth > side && flow.shares_a_sum(); depth /= 2)
            try {
                plan_chain(machine, flow, choices, depth);
                break;
            } catch (const Error&) {
                continue;
            }
    }
    return depth;
}

} // namespace gemmery::amdgpu
