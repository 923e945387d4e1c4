#include "plan/gpu_plan.hpp"
#include "plan/tensile.hpp"

#include <algorithm>

namespace gemmery::amdgpu {
namespace {

void add_product_parameters(Value& parameters, const ProductNode& node) {
    const ProductPlan& product = node.plan;
    const Tuning& tuning = product.tuning;
    parameters.set("DepthU", tuning.depth)
        .set("LoopIters", tuning.depth / tuning.matrix->k)
        .set("PrefetchGlobalRead", node.pipelined ? tuning.global_prefetch : 0)
        .set("PrefetchLocalRead", tuning.local_prefetch)
        .set("1LDSBuffer", tuning.buffers == 1 ? 1 : 0)
        .set("DirectToLds", tuning.direct[0] && tuning.direct[1] ? 1 : 0)
        .set("GlobalSplitU", tuning.splits);
    for (int side = 0; side < 2; ++side)
        if (const StreamPlan* stream = product.stream(side)) {
            const char letter = stream->source.letter;
            parameters.set(fmt::format("DirectToLds{}", letter), stream->direct)
                .set(fmt::format("GlobalReadVectorWidth{}", letter), stream->vector)
                .set(fmt::format("NumLoads{}", letter), stream->load_count());
        }
}

Value parameters_of(const GpuPlan& plan, const Stage& stage) {
    Value parameters = Value::table();
    const Tiling& tiling = stage.frame.tiling;
    if (stage.frame.products.empty()) {
        parameters.set("MacroTile0", tiling.extent(0))
            .set("MacroTile1", tiling.extent(1))
            .set("NumThreads", tiling.wave_count() * plan.chip->wave_size);
    } else {
        const ProductNode& product = stage.frame.products.front();
        const MatrixInstruction& matrix = *product.plan.tuning.matrix;
        parameters = derive_tensile_parameters({matrix.m, matrix.n, matrix.k, 1, 1, tiling.fragments, tiling.waves},
                                               matrix, plan.chip->wave_size);
        add_product_parameters(parameters, product);
    }
    return parameters.set("WorkGroupMapping", plan.order.band)
        .set("WorkGroupMappingXCC", plan.order.chiplets)
        .set("NonTemporalA", plan.non_temporal_a)
        .set("NonTemporalB", plan.non_temporal_b)
        .set("NonTemporalD", plan.non_temporal_d)
        .set("PreloadKernelArguments", plan.delivery.preload ? 1 : 0)
        .set("DelayRemainingArguments", plan.delivery.delay_remaining);
}

std::string route_of(const StreamPlan& stream) {
    using Turn = StreamPlan::Turn;
    return fmt::format("{} in {}-byte loads{}", stream.direct ? "direct to LDS" : "through registers to LDS",
                       stream.load_bytes(),
                       stream.turn == Turn::before_write ? ", turned in registers"
                       : stream.turn == Turn::on_read    ? ", turned by the LDS read"
                                                         : "");
}

class RouteList {
public:
    explicit RouteList(const Program& program) : program_(program) {}

    void add(const Stage& stage) {
        const Dataflow flow(program_, stage.output());
        for (const Reduction& reduction : stage.reductions)
            add(flow, reduction.frame);
        add(flow, stage.frame);
        add(stage.output(), "from registers to memory");
    }
    Value take() { return std::move(routes_); }

private:
    void add(TensorId id, const std::string& route) {
        routes_.push(Value::table({{"name", program_[id].name}, {"route", route}}));
    }

    void add(const Dataflow& flow, const Frame& frame) {
        for (const ProductNode& node : frame.products) {
            for (const StreamPlan& stream : node.plan.streams)
                add(stream.source.tensor, route_of(stream));
            for (int side = 0; side < 2; ++side)
                if (node.operands[side]) {
                    add(flow, *node.operands[side]);
                    add(node.plan.problem.sides[side].tensor,
                        side == 1 && node.running_softmax ? "on chip, as a running softmax" : "on chip, in registers");
                }
        }
        for (const TensorId id : flow.cone(frame.root))
            if (flow[id].in_memory() && flow.producer(id) == nullptr)
                add(id, "from memory to registers");
    }

    const Program& program_;
    Value routes_ = Value::list();
};

Value resources_of(const Chip& chip, const Resources& resources) {
    return Value::table({{"vgprs", resources.vgprs},
                         {"agprs", resources.agprs},
                         {"lds_bytes", resources.lds_bytes},
                         {"threads", resources.waves * chip.wave_size},
                         {"workgroups_per_unit", resources.workgroups_per_unit(chip)}});
}

} // namespace

Value GpuPlan::describe() const {
    const auto with_product = std::ranges::find_if(stages, [](const Stage& s) { return !s.frame.products.empty(); });
    const Stage& main = with_product != stages.end() ? *with_product : stages.front();
    RouteList routes(program);
    Value kernels = Value::list();
    for (const Stage& stage : stages) {
        routes.add(stage);
        kernels.push(kernel_name(stage));
    }
    Value description = Value::table({{"parameters", parameters_of(*this, main)},
                                      {"operands", routes.take()},
                                      {"resources", resources_of(*chip, main.resources)},
                                      {"kernels", kernels}});
    if (main.cost)
        description.set("estimate", Value::table({{"cycles", static_cast<std::int64_t>(main.cost->clocks)},
                                                  {"bound_by", main.cost->bound}}));
    return description;
}

} // namespace gemmery::amdgpu
