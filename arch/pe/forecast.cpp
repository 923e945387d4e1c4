// The closed form of the timing model, quick enough to try every tile. It sums each engine's work
// on one output tile; the slowest sets the pace, and the first load and the last store add to it.

#include "plan.hpp"

#include <algorithm>

namespace gemmery::pe {
namespace {

/// For one output tile.
struct Work {
    double bytes_read = 0;
    double bytes_written = 0;
    double first_read = 0;
    double loads = 0; ///< steps that wait for DMA
    double matrix = 0;
    double vector = 0;
    double between_products = 0; ///< vector cycles during which the matrix engine idles
    double since_product = 0;
    double commands = 0;
};

void add(Work& work, const Machine& machine, const Operation& composite, Tiling tiling, ScalarSet zeros) {
    const auto size = tiling.step_of(composite);
    const auto pieces = [](std::int64_t extent, std::int64_t piece) {
        return extent == 0 ? 0.0 : static_cast<double>(ceil_div(extent, piece));
    };
    const Operation step = step_at(composite, {}, size);
    const double tiles = pieces(composite.out.rows(), size[0]) * pieces(composite.out.columns(), size[1]);
    const double steps = tiles * (composite.reduces() ? pieces(composite.a.columns(), size[2]) : 1);

    double read = 0;
    for (const auto input : Operation::inputs)
        if (!(step.*input).pinned()) {
            read += machine.burst_traffic(step.*input);
            work.commands += steps;
        }
    work.commands += steps + tiles * (int{composite.reduces()} + int{!step.out.pinned()});
    if ((composite.guard & zeros) != 0)
        return;

    if (read > 0 && (composite.read_guard() & zeros) == 0) {
        work.first_read = work.loads == 0 ? read : work.first_read;
        work.bytes_read += steps * read;
        work.loads += steps;
    }
    if (!step.out.pinned())
        work.bytes_written += tiles * machine.burst_traffic(step.out);
    const double store = composite.reduces() ? machine.cycles({.out = step.out}) : 0;
    const double compute = steps * machine.cycles(step);
    work.vector += tiles * store;
    if (composite.kind == OpKind::gemm) {
        work.matrix += compute;
        work.between_products += work.since_product;
        work.since_product = store;
    } else {
        work.vector += compute;
        work.since_product += compute + tiles * store;
    }
}

} // namespace

Forecast forecast(const Machine& machine, const Chain& chain, Tiling tiling, int pes, ScalarSet zeros) {
    Work work;
    for (const Operation& composite : chain.context.composites())
        add(work, machine, composite, tiling, zeros);

    const double memory_share = machine.memory_bandwidth / busy_pes(chain.grid, pes);
    const double bandwidth = std::min(machine.dma_bandwidth, memory_share);
    const double latency = machine.latency[Engine::dma_read];
    const double round_trips = work.bytes_read / bandwidth + work.loads * latency + std::max(work.matrix, work.vector);
    const std::array<std::pair<double, std::string_view>, 6> limits{{
        {work.matrix + work.between_products, name_of(Engine::matrix)},
        {work.vector, name_of(Engine::vector)},
        {(work.bytes_read + work.bytes_written) / memory_share, "memory"},
        {work.bytes_read / machine.dma_bandwidth, name_of(Engine::dma_read)},
        {work.bytes_written / machine.dma_bandwidth, name_of(Engine::dma_write)},
        {round_trips / tiling.buffers, "latency"},
    }};
    const auto [pace, bound] = std::ranges::max(limits, {}, [](const auto& limit) { return limit.first; });
    const double ends = (work.first_read + work.bytes_written) / bandwidth + work.since_product + 2 * latency;

    const Tiler tiler(chain.context.composites(), tiling, machine.scratch);
    return {static_cast<double>(ceil_div(chain.grid.count(), pes)) * pace + ends, bound,
            work.commands * copies_of(chain.grid, tiling, pes), chain.context.peak_bytes() + tiler.staging_bytes()};
}

} // namespace gemmery::pe
