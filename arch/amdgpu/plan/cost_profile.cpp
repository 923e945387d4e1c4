// What one wave spends on each tile operation. cost.cpp turns these sums into the time of a launch.

#include "plan/cost.hpp"

#include "plan/pipeline.hpp"

#include <gemmery/arithmetic.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace gemmery::amdgpu {
namespace {

// Rough counts of the instructions beside the operations' own work.
constexpr int kernel_instructions = 70;
constexpr int operand_instructions = 50; ///< to set up its addresses
constexpr int load_instructions = 8;     ///< for each lane offset, and the first two loads
constexpr int masked_instructions = 20;  ///< for each load of a tile that an edge cuts
constexpr int slice_instructions = 20;
constexpr int iteration_instructions = 8;
constexpr int access_instructions = 16;
constexpr int piece_instructions = 3; ///< for a masked load or store

/// Issue slots that each vector instruction of a map takes, on a chip where a result is not ready by the next slot.
constexpr double dependent_issue = 1.4;
/// The share of a tile's time in the memory pipe that adds to its latency.
constexpr double queueing = 0.4;

double rounded_up(double value, double unit) { return std::ceil(value / unit) * unit; }

} // namespace

/// Adds up one tuning's operations. Without a plan, it assumes the best of every operand's route.
class CostModel::Adder {
public:
    Adder(const CostModel& model, const Tuning& tuning, const KernelPlan* plan)
        : model_(model), timing_(model.timing_), chip_(timing_.chip), program_(model.program_), tuning_(tuning),
          plan_(plan), slot_(timing_.clocks_per_slot), keeps_row_(keeps_row(program_, tuning)) {
        for (int axis = 0; axis < 2; ++axis) {
            tiles_[axis] = std::max(std::ceil(model.extents_[axis] / tuning.tiling.extent(axis)), 1.0);
            filled_[axis] = std::min(model.extents_[axis] / tuning.tiling.extent(axis), 1.0);
        }
    }

    CostProfile profile() {
        CostProfile profile{.ends = instructions(kernel_instructions),
                            .tiles = {program_.mapping.loops_over_run ? 1 : tiles_[0], tiles_[1]},
                            .workgroups = model_.batch_ * tiles_[1] * (program_.mapping.loops_over_run ? 1 : tiles_[0]),
                            .waves = tuning_.tiling.wave_count(),
                            .result_bytes = model_.result_bytes_};
        profile.ends.clocks.alone += timing_.latency.scalar_load * slot_;
        for (const TileOp& op : program_.ops)
            if (op.kind != TileOp::Kind::loop) {
                profile.ends += store(program_.maps[op.map], -1);
            } else if (const LoopWork parts = loop(op.subject); program_.can_split()) {
                profile.ends += parts.ends;
                profile.iteration = parts.iteration;
                profile.iterations = parts.iterations;
                profile.starved = parts.starved;
            } else {
                profile.loops += parts.total();
            }
        profile.occupancy = plan_ != nullptr ? plan_->resources.workgroups_per_unit(chip_)
                            : lds_bytes_ > chip_.lds.bytes
                                ? 0
                                : chip_.occupancy({profile.waves, vgprs_, static_cast<int>(lds_bytes_)}).workgroups();
        return profile;
    }

private:
    struct LoopWork {
        WaveWork ends;
        WaveWork iteration;
        double iterations = 0;
        double starved = 0;

        WaveWork total() const {
            WaveWork all = iterations * iteration;
            all.clocks.alone += std::max(iterations - 1, 0.0) * starved;
            return all += ends;
        }
    };

    /// The work of `count` overhead instructions: a quarter are vector ones, and many wait for the one before.
    WaveWork instructions(double count) const {
        return {{.alone = count * slot_ * std::min(timing_.latency.valu, 2), .valu = count * slot_ / 4}};
    }

    double lds_clocks(double read_bytes, double written_bytes) const {
        return chip_.device.simds_per_unit *
               (read_bytes / timing_.lds.read_bytes_per_clock + written_bytes / timing_.lds.write_bytes_per_clock);
    }

    double memory_clocks(double bytes) const {
        return chip_.device.simds_per_unit * bytes / timing_.vector_memory.read_bytes_per_clock;
    }

    /// How much of the first tile lies inside the tensors, along the run index of a frame.
    double filled_run(int frame) const {
        if (frame < 0 || program_.loops[frame].kind == TileLoop::Kind::output)
            return filled_[0];
        const double terms = program_.loops[frame].expected_terms;
        return program_.mapping.uses_matrix() ? 1 : terms / rounded_up(terms, tuning_.tiling.extent(0));
    }

    /// `stalls` says that its loads are waited for at once.
    WaveWork map(const Map& elementwise, int frame, const Tiling& tiling, bool stalls, double slices = 1) const {
        const double filled = filled_run(frame);
        const double cache_line = timing_.line_bytes;
        const FragmentLayout& layout = tiling.layout;
        const double lines = tiling.fragments[1];
        const double along = tiling.fragments[0] * layout.slots();
        WaveWork work{{.valu = (elementwise.instructions * along + elementwise.per_line) * lines * slot_}};
        double overhead = 0;
        bool loads = false;
        for (const Map::Access& access : elementwise.accesses) {
            if (access.repeats && keeps_row_)
                continue;
            const double element = access.bits / 8.0;
            const int width = std::clamp(access.width, 1, layout.run);
            const bool per_line =
                access.line_block % tiling.wave_extent(1) != 0 && access.line_block != std::numeric_limits<int>::max();
            const double rows = per_line ? lines : 1;
            const double pieces = rows * (!access.per_run ? 1 : access.width == 0 ? along / layout.run : along / width);
            const double lanes_down = per_line ? std::max(layout.lines / access.line_block, 1) : 1;
            const double lanes_across = access.per_run ? layout.groups : 1;
            // The bytes, in whole cache lines, that one instruction touches, and that all of them do.
            const double touched = access.width > 1        ? lanes_down * rounded_up(layout.depth * element, cache_line)
                                   : access.lines_adjacent ? lanes_across * rounded_up(lanes_down * element, cache_line)
                                   : access.width == 0     ? lanes_down * cache_line
                                                           : lanes_down * lanes_across * cache_line;
            const double distinct =
                access.width > 1 ? rows * lanes_down * rounded_up(tiling.wave_extent(0) * element * filled, cache_line)
                : access.width == 0 ? rows * touched
                                    : pieces * touched;
            work.clocks.vector_memory +=
                pieces * memory_clocks(std::max(chip_.wave_size * std::max(width * element, 4.0),
                                                touched * width / layout.slots()));
            const double inside = per_line ? filled_[1] : 1;
            CacheTraffic& traffic = work.traffic;
            if (access.stores) {
                traffic.stored += std::max(distinct, pieces * touched * width / layout.slots() * filled) * inside;
            } else {
                traffic.lines += distinct * inside;
                (!per_line                       ? traffic.by_run
                 : frame >= 0 || !access.per_run ? traffic.by_line
                                                 : traffic.own) +=
                    pieces * width * element * lanes_down * lanes_across * filled * inside;
            }
            work.clocks.valu += pieces * piece_instructions * slot_;
            overhead += access_instructions / slices;
            loads |= !access.stores;
        }
        work.clocks.alone =
            std::max(work.clocks.valu * (timing_.latency.valu > 1 ? dependent_issue : 1), work.clocks.vector_memory) +
            (loads && stalls ? timing_.latency.vector_memory * slot_ : 0);
        return work += instructions(overhead);
    }

    WaveWork map(const Map& elementwise, int frame) const {
        return map(elementwise, frame, tiling_of(program_, tuning_, frame), true);
    }

    /// A lower bound on the epilogue's work, which assumes the largest slices and the widest stores.
    WaveWork ideal_store(const Map& elementwise, const Tiling& tiling) const {
        const auto [along, down] = slice_shapes(program_, tuning_.tiling)[0];
        const double slices = 1.0 * tiling.elements() / (along * down * tuning_.tiling.layout.slots());
        const double valu = elementwise.instructions * tiling.elements() * slot_;
        WaveWork least{
            {.alone = valu * (timing_.latency.valu > 1 ? dependent_issue : 1), .valu = valu / tiling.depth_waves}};
        double overhead = slices * slice_instructions;
        bool loads = false;
        for (const Map::Access& access : elementwise.accesses) {
            if (access.repeats && keeps_row_)
                continue;
            overhead += access_instructions;
            loads |= !access.stores;
            if (access.stores && access.width > 1 && access.line_block == 1)
                least.traffic.stored += tiling.elements() * chip_.wave_size * access.bits / 8.0 * filled_[0] *
                                        filled_[1] / tiling.depth_waves;
        }
        least.clocks.alone +=
            instructions(overhead).clocks.alone + (loads ? slices * timing_.latency.vector_memory * slot_ : 0);
        return least;
    }

    WaveWork store(const Map& elementwise, int frame) const {
        const Tiling tiling = tiling_of(program_, tuning_, frame);
        if (!program_.mapping.uses_matrix())
            return map(elementwise, frame);
        if (plan_ == nullptr)
            return ideal_store(elementwise, tiling);
        const Slicing& slicing = plan_->slicing;
        const double slices = 1.0 * tiling.elements() / slicing.computed.elements();
        const double values = 1.0 * slicing.computed.elements() * tile_results(program_);
        WaveWork slice = map(elementwise, frame, slicing.stored(), true, slices);
        slice += instructions(slice_instructions);
        const double alone = slice.clocks.alone;
        slice = 1.0 / tiling.depth_waves * slice; // of the waves that share K, only one stores
        slice.clocks.alone = alone;
        if (slicing.exchanged) {
            const double bytes = 4 * values * chip_.wave_size;
            slice += {{.alone = lds_clocks(bytes * tiling.depth_waves, bytes) + timing_.latency.lds * slot_,
                       .lds = lds_clocks(bytes, bytes)}};
        } else if (slices > 1 || chip_.registers.agprs > 0) {
            slice += {{.alone = values * slot_, .valu = values * slot_}};
        }
        return slices * slice;
    }

    /// Combining `values` reductions across lanes, and then across waves.
    WaveWork exchange(int frame, int values) const {
        const Tiling tiling = tiling_of(program_, tuning_, frame);
        const int steps = std::countr_zero(static_cast<unsigned>(tiling.layout.groups)) + (tiling.waves[0] > 1 ? 3 : 0);
        const double each = 1.0 * steps * values * tiling.fragments[1];
        return {{.alone = (values * steps * timing_.latency.lds + 3 * each) * slot_,
                 .valu = 2 * each * slot_,
                 .lds = lds_clocks(4 * each * chip_.wave_size, 0)}};
    }

    /// A group's matrix instructions and reads from LDS, in one iteration.
    WaveWork multiply(int id) {
        const ProductGroup& group = program_.groups[id];
        const MatrixInstruction& matrix = *tuning_.instructions[id];
        const Tiling tiling = tiling_of(program_, tuning_, group.frame);
        const double depth = 1.0 * loop_tile(program_, tuning_, group.loop) / tiling.depth_waves;
        const bool on_vector_alu = model_.facts_.is_vector_product(matrix);
        const double results = 1.0 * std::ssize(group.members) * tiling.fragments[0] * tiling.fragments[1];
        const double clocks = results * depth / matrix.k * matrix.clocks;
        double read = 0;
        double reads = 0;
        for (const int operand : group.operands)
            if (const MatrixOperand& each = program_.operands[operand];
                each.route == MatrixOperand::Route::lds && !skips_lds(tuning_, each)) {
                const int axis = each.source.axis;
                const FragmentLayout& layout = axis == run_axis ? matrix.a_layout : matrix.b_layout;
                const int rows = on_vector_alu && axis == run_axis ? tiling.layout.slots() : 1;
                const bool is_scale = each.source.k_per_element > 1;
                const double bytes = tiling.fragments[axis] * rows * depth *
                                     (is_scale ? 4.0 / std::max(matrix.k, each.source.k_per_element)
                                               : layout.bits / 8.0 / layout.groups);
                read += bytes * chip_.wave_size;
                reads += bytes / (is_scale           ? 4
                                  : plan_ != nullptr ? plan_->tiles[operand].read_bytes
                                                     : LdsLayout::granule);
            }
        const double fragments = group.can_read_on_demand() ? 0 : read * matrix.k / depth / 4 / chip_.wave_size;
        vgprs_ = std::max(vgprs_, chip_.registers.allocated(static_cast<int>(fragments),
                                                            static_cast<int>(results) * matrix.d_layout.registers()));
        const double scaling = group.partial_terms == 0
                                   ? 0
                                   : results * tiling.layout.slots() * (group.sum_type == DType::i32 ? 2 : 1) * depth /
                                         group.partial_terms * slot_;
        const timing::Shadow shadow = on_vector_alu ? timing::Shadow{} : timing_.shadows[&matrix - chip_.matrix.data()];
        const double products = results * depth / matrix.k * slot_;
        const double valu = scaling + (on_vector_alu     ? clocks
                                       : shadow.valu > 0 ? products * (shadow.issue_slots + shadow.valu)
                                                         : 0);
        const double blocked = on_vector_alu ? clocks : products * (shadow.issue_slots + shadow.memory);
        return {{.matrix = on_vector_alu ? 0 : clocks, .valu = valu, .lds = lds_clocks(read, 0)},
                blocked + scaling + reads * slot_};
    }

    /// The bytes of the cache lines that one instruction touches.
    double touched_by(const TileLoad& load, const LdsTilePlan& tile) const {
        const double line = timing_.line_bytes;
        const double lane = (load.per_element ? tile.vector : 1) * load.bits / 8.0;
        const double lane_step = tile.vector * tile.run_loads() * load.bytes_between[0];
        const double along =
            lane_step >= line ? tile.lanes.across * line : std::max(tile.lanes.across * lane_step, lane);
        const double line_step = load.bytes_between[1] * tile.block_lines;
        // Lines that start anywhere in a cache line reach into one more.
        const double straddle = along < line ? 0 : line - std::gcd(std::llround(line_step), timing_.line_bytes);
        const double all = line_step >= rounded_up(along, line)
                               ? tile.lanes.down * (rounded_up(along, line) + straddle)
                               : rounded_up((tile.lanes.down - 1) * line_step + along, line);
        return std::max(all, load.per_element && lane_step > 0 && line_step > 0 ? lane * chip_.wave_size : 0);
    }

    /// How a lane loads its share of an operand's tile. Without a plan, each field has the best value that any plan
    /// could give it.
    struct Share {
        double bytes = 0; ///< of the whole wave, as they lie in LDS
        double loads = 0; ///< of each tensor
        double dwords = 0;
        int vector = 0; ///< elements in one load
        bool direct = false;
        bool by_tensor_load = false;
        bool streamed = false;
    };

    Share share_of(int id) const {
        const MatrixOperand& operand = program_.operands[id];
        const TileSource& source = operand.source;
        const ProductGroup& group = program_.groups[operand.group];
        const double bytes = 1.0 * tiling_of(program_, tuning_, group.frame).extent(source.axis) *
                             loop_tile(program_, tuning_, group.loop) * source.bits / 8 / source.k_per_element /
                             tuning_.tiling.wave_count();
        if (plan_ != nullptr) {
            const LdsTilePlan& tile = plan_->tiles[id];
            return {.bytes = bytes,
                    .loads = 1.0 * tile.load_count(),
                    .dwords = 1.0 * tile.load_count() * tile.load_registers(),
                    .vector = tile.vector,
                    .direct = tile.direct,
                    .by_tensor_load = tile.by_tensor_load,
                    .streamed = tile.streamed};
        }
        const DirectLoads& facts = model_.facts_.direct;
        const bool direct = operand.may_be_direct && !facts.widths.empty() &&
                            readable_as_stored(model_.facts_, source) &&
                            (source.line_alignment >= facts.alignment || model_.choices_.direct_to_lds == 1);
        // These are not rounded up, so that they grow in proportion to the depth, as `lower_bound` assumes.
        const double dwords = bytes / 4 / chip_.wave_size;
        const int narrowest = std::min(32 / std::max(source.stored_bits, source.bits), source.widest_load);
        return {.bytes = bytes,
                .loads = dwords / 4 * std::min(source.stored_bits, source.bits) / source.bits,
                .dwords = dwords,
                .vector =
                    source.k_per_element > 1 ? 0 : model_.choices_.vector_width(source.tensor_name).value_or(narrowest),
                .direct = direct,
                .by_tensor_load = direct && facts.tensor_loads,
                .streamed = operand.may_stream};
    }

    /// One tile's way from memory into LDS.
    WaveWork transfer(int id, const Share& share, int& in_flight) {
        const MatrixOperand& operand = program_.operands[id];
        const int axis = operand.source.axis;
        const bool in_lds = !skips_lds(tuning_, operand);
        const bool is_written = in_lds && !share.direct; // what a direct load writes to LDS keeps no wave waiting
        lds_bytes_ += in_lds ? share.bytes * tuning_.tiling.wave_count() : 0;
        const double filled = axis == run_axis ? filled_run(program_.groups[operand.group].frame) : filled_[1];
        const double elements = share.bytes * 8 / operand.source.bits / chip_.wave_size;
        double bits = operand.stored ? operand.source.bits : 0; // from memory, for each element
        for (const Map::Access& access : operand.map.accesses)
            bits += access.width > 1 ? access.bits : 0;
        const double needed = elements * bits / 8 * chip_.wave_size;
        // Some matrix instructions want the same fragment in both halves of a wave.
        const FragmentLayout& fragment = tuning_.instructions[operand.group]->a_layout;
        const int repeats = in_lds ? 1 : chip_.wave_size / (fragment.lines * fragment.groups);
        WaveWork work{{.valu = repeats * elements * operand.map.instructions * slot_}};
        for (const TileLoad& load : operand.loads) // a scale is widened, and made ready to apply
            work.clocks.valu += load.per_element ? 0 : 4 * share.loads * slot_;
        const bool transposes = in_lds && !readable_as_stored(model_.facts_, operand.source);
        if (transposes)
            work.clocks.valu += share.dwords * std::min(16 / operand.source.bits, 4) * slot_;
        if (!share.streamed)
            work.clocks.valu +=
                (share.dwords +
                 2 * piece_instructions * share.loads * std::max<double>(operand.map.accesses.size(), 1) +
                 (operand.stored ? 0 : 3 * elements)) *
                slot_;

        double touched = needed;
        double moved = needed; // through the pipe, where idle lanes and narrow loads take their time all the same
        int conflicts = 1;
        const double instructions = share.by_tensor_load ? 1 : share.loads * std::max<double>(operand.loads.size(), 1);
        if (plan_ != nullptr) {
            const LdsTilePlan& tile = plan_->tiles[id];
            double all_touched = 0;
            double all_moved = 0;
            for (const TileLoad& load : operand.loads) {
                const double lines = touched_by(load, tile);
                all_touched += share.loads * lines;
                all_moved +=
                    share.loads *
                    std::max(lines * filled,
                             chip_.wave_size * rounded_up((load.per_element ? tile.vector : 1) * load.bits / 8.0, 4));
            }
            for (const Map::Access& access :
                 operand.loads.empty() ? operand.map.accesses : std::span<const Map::Access>())
                all_moved = all_touched += access.width > 1
                                               ? elements * access.bits / 8 * chip_.wave_size
                                               : (access.width == 1 ? elements : share.loads) * 16 * chip_.wave_size;
            touched = std::max(touched, all_touched);
            moved = std::max(moved, all_moved);
            // Earlier tiles are still in flight too, unless the wave has waited for them to write them to LDS.
            in_flight += static_cast<int>(instructions) * (is_written ? 1 : copies_of(*plan_, id));
            // Without gaps, the lanes along a line write their transposed blocks to the same banks.
            conflicts = transposes && tile.lds.swizzled ? std::min(tile.lanes.across, 4) : 1;
        }
        if (is_written)
            work.clocks.lds = conflicts * lds_clocks(0, std::max(share.bytes, 4 * share.dwords * chip_.wave_size));
        work.issue =
            (instructions + (is_written ? share.loads + std::ceil(share.dwords / 4) : 0)) * slot_ + work.clocks.valu;
        work.clocks.vector_memory = memory_clocks(moved);
        work.traffic.lines = touched * filled;
        (axis == run_axis ? work.traffic.by_run : work.traffic.by_line) = needed * filled;
        return work;
    }

    /// Setting up an operand's loads, before the first iteration.
    WaveWork start_of(const MatrixOperand& operand, const Share& share) const {
        const TileSource& source = operand.source;
        // A pitch that is no multiple of a load shows that an edge will cut the first tile.
        const int stored_bits = share.streamed ? source.stored_bits : source.bits;
        const bool is_cut = source.line_alignment < share.vector * stored_bits / 8;
        const bool is_masked = !share.streamed || is_cut;
        const double loads = share.loads * std::max<double>(operand.loads.size(), 1);
        WaveWork work = instructions(operand_instructions + loads * ((share.by_tensor_load ? 0 : load_instructions) +
                                                                     (is_masked ? masked_instructions : 0)));
        // Elements narrower than a byte are loaded one at a time at the cut.
        const double waits = is_cut && stored_bits < 8 ? share.vector : is_masked ? 0.5 : 0;
        work.clocks.alone += waits * timing_.latency.vector_memory * slot_;
        return work;
    }

    LoopWork loop(int id) {
        const TileLoop& tiles = program_.loops[id];
        const timing::Latencies& latency = timing_.latency;
        const bool serial = tiles.kind == TileLoop::Kind::serial;
        const int tile = loop_tile(program_, tuning_, id);
        const int frame = serial ? tiles.frame : id;
        LoopWork result{
            .iterations =
                std::ceil((tiles.expected_terms + (tiles.follows_lines ? tuning_.tiling.extent(1) / 2.0 : 0)) / tile)};
        for (const TileOp& op : tiles.before)
            result.ends += loop(op.subject).total();

        WaveWork overlapping; // matrix instructions hide the transfers
        WaveWork in_turn;
        WaveWork filling;
        int in_flight = 0;
        int row_results = 0;
        int deepest = deepest_prefetch;
        for (const int operand : tiles.lds_operands) {
            const Share share = share_of(operand);
            filling += transfer(operand, share, in_flight);
            result.ends += start_of(program_.operands[operand], share);
            if (!share.direct && !skips_lds(tuning_, program_.operands[operand]))
                deepest = 2;
        }
        overlapping += filling;
        for (const TileOp& op : tiles.body)
            switch (op.kind) {
            case TileOp::Kind::loop: in_turn += loop(op.subject).total(); break;
            case TileOp::Kind::mma: overlapping += multiply(op.subject); break;
            case TileOp::Kind::map: in_turn += map(program_.operands[op.subject].map, frame); break;
            case TileOp::Kind::store: in_turn += store(program_.maps[op.map], frame); break;
            default:
                in_turn += map(program_.maps[op.map], frame);
                if (serial) // the other terms of an iteration wait together with the first
                    in_turn +=
                        (tile - 1) * map(program_.maps[op.map], frame, tiling_of(program_, tuning_, frame), false);
                row_results += serial ? 0 : 1;
            }
        if (row_results > 0)
            result.ends += exchange(id, row_results);
        if (tiles.softmax) {
            in_turn += instructions(iteration_instructions + timing_.latency.after_matrix + 2 * timing_.latency.branch);
        } else if (tiles.terms.maximum && !tiles.lds_operands.empty()) {
            in_turn += exchange(id, 1);
            const double rescaling = tiling_of(program_, tuning_, tiles.frame).elements() * slot_;
            in_turn += {{.alone = rescaling, .valu = rescaling}};
        }

        timing::WaveLoad& clocks = overlapping.clocks;
        // A matrix unit of its own hides the transfers. The vector ALU shares its registers' ports with them.
        const double busy = timing_.matrix_takes_valu
                                ? timing::overlapped(timing_, clocks.valu, clocks.lds, clocks.vector_memory)
                                : clocks.matrix;
        clocks.alone = std::max({busy, clocks.valu, clocks.lds, clocks.vector_memory, overlapping.issue}) +
                       iteration_instructions * slot_;
        const double writes = filling.clocks.lds + filling.clocks.valu;
        result.iteration = overlapping += in_turn;
        if (tiles.lds_operands.empty())
            return result;

        // Each barrier exposes the latency of LDS, but reading ahead hides it at one of them.
        const int barriers = plan_ != nullptr && tuning_.buffers == 1 ? 2 : 1;
        const bool reads_ahead = plan_ == nullptr || reads_wrap(tiles, tuning_);
        result.iteration.clocks.alone +=
            lds_bytes_ == 0 ? 0
                            : (barriers * (latency.barrier + latency.lds) - (reads_ahead ? latency.lds : 0)) * slot_ +
                                  (barriers == 2 && !reads_ahead ? writes : 0);
        const double fetch = latency.vector_memory * slot_;
        const bool prefetches =
            plan_ == nullptr || (tuning_.global_prefetch > 0 && in_flight <= timing_.loads_in_flight);
        // The last load of a tile also waits for those before it.
        const double lead = std::max((plan_ == nullptr ? deepest : tuning_.global_prefetch) - 1, 1);
        const double arrival = fetch + queueing * filling.clocks.vector_memory;
        result.starved = prefetches ? std::max(arrival / lead - result.iteration.clocks.alone, 0.0) : arrival;
        result.ends.clocks.alone += fetch + latency.lds * slot_ + filling.clocks.vector_memory + writes;
        return result;
    }

    const CostModel& model_;
    const timing::TimingFacts& timing_;
    const Chip& chip_;
    const TileProgram& program_;
    const Tuning& tuning_;
    const KernelPlan* plan_;
    double slot_;
    bool keeps_row_;
    std::array<double, 2> tiles_{};
    std::array<double, 2> filled_{};
    // The least that any plan needs: one buffer in LDS, and registers for the sums and one set of fragments.
    double lds_bytes_ = 0;
    int vgprs_ = 0;
};

CostProfile CostModel::profile(const KernelPlan& plan) const { return Adder(*this, plan.tuning, &plan).profile(); }
CostProfile CostModel::ideal_profile(const Tuning& tuning) const { return Adder(*this, tuning, nullptr).profile(); }

} // namespace gemmery::amdgpu
