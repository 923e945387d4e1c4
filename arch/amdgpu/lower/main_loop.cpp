// The order of a sum is free, so the tile at the end of K, the only one that can be cut short, goes
// first: it fills the pipeline by the careful way, and the whole tiles then stream in behind it.
// There is no tail loop. Where strides are too large or too small to stream, or addresses are not
// aligned for direct loads, the pipeline is simply entered again for each tile.
//
// One trip, with LDS reads a step ahead:
//
//     read step 1
//     early transfers
//     multiply step 0, read step 2, ... read the last step
//     [barrier: nobody reads this tile any more]
//     late transfers
//     barrier: the next tile is whole
//     read its step 0, multiply the last step

#include "lower/main_loop.hpp"

#include "lower/elementwise.hpp"
#include "lower/tile_stream.hpp"

namespace gemmery::amdgpu {
namespace {

class Pipeline {
public:
    Pipeline(Context& context, const ProductPlan& product, const RegisterTile& sums)
        : context_(context), emit_(context.emit), product_(product), tuning_(product.tuning), sums_(sums),
          lds_(context, product) {
        for (const LdsTile& tile : lds_.tiles())
            writers_.emplace_back(context, tile);
    }

    void run(const Corner& corner, const KRange& k, Visits visits) {
        const Label again = emit_.label("next_stretch");
        const Label done = emit_.label("multiplied");
        const Int left(emit_, emit_.variable(k.count, "values of K left"));
        branch_if(emit_, k.count < 1, done);
        for (const TensorId factor : context_.stage.factors)
            branch_if(emit_, is_zero(emit_, context_.scalar(factor), register_type(context_.flow[factor].dtype)), done);
        emit_.place(again);
        if (visits == Visits::many)
            emit_.barrier(lds_.all_buffers());
        fill(corner, k, left);
        loop(done);
        branch_if(emit_, equal(left, 0), done);
        // A stretch that leaves something has had one trip. Only its reading ahead can be unfinished.
        if (visits == Visits::once && tuning_.local_prefetch != 0 && (refills_current() || tuning_.buffers == 1))
            emit_.barrier(lds_.buffer(tuning_.buffers - 1));
        emit_.branch(Code::jump, again);
        emit_.place(done);
    }

private:
    /// Tiles between the one that is multiplied and the one that is fetched.
    int lead() const { return tuning_.global_prefetch == 2 ? 2 : 1; }
    /// Whether direct loads go into the buffer that the same trip has read.
    bool refills_current() const { return lead() == 2 && (tuning_.direct[0] || tuning_.direct[1]); }
    bool is_direct(std::size_t index) const { return lds_.tiles()[index].stream.direct; }

    /// Puts the last of the `left` values' tiles in buffer 0, and starts the streams on those before
    /// it. What they cannot take stays in `left`.
    void fill(const Corner& corner, const KRange& k, const Int& left) {
        const Int whole_tiles = (left - 1) / tuning_.depth;
        const Int last_start = whole_tiles * tuning_.depth;
        const auto window = [&](const LdsTile& tile, const Int& first, const Int& count) {
            return window_at(context_, tile.stream, corner[tile.stream.source.side], k.first + first, count);
        };
        std::vector<TileWindow> edges;
        Int streamed = whole_tiles;
        for (const TileWriter& writer : writers_) {
            edges.push_back(window(writer.tile(), last_start, left - last_start));
            fetch_edge_tile(context_, writer, edges.back());
            streamed = streamable_tiles(context_, writer.tile().stream, edges.back(), streamed, k.count - last_start);
        }
        emit_.move(left.source().range, last_start - streamed * tuning_.depth);

        countdown_ = emit_.variable(0 - streamed, "minus the tiles to fetch");
        for (const TileWriter& writer : writers_)
            streams_.emplace_back(context_, writer, window(writer.tile(), 0, tuning_.depth), countdown_,
                                  tuning_.buffers);
        for (std::size_t index = 0; index < streams_.size(); ++index)
            if (lead() == 2 && is_direct(index))
                streams_[index].fetch(1);
        for (std::size_t index = 0; index < streams_.size(); ++index) {
            writers_[index].prepare();
            write(index, 0, lead() == 2 && !is_direct(index));
        }
        if (lead() == 2)
            advance_streams();
        for (std::size_t index = 0; index < edges.size(); ++index)
            patch_edge_tile(context_, lds_.tiles()[index], edges[index]);

        lds_.prepare_reads();
        for (int set = 0; set < product_.operand_sets; ++set)
            operands_.push_back(lds_.make_operands());
        emit_.barrier(refills_current() ? lds_.buffer(0) : lds_.all_buffers());
        for (int step = 0; step < tuning_.local_prefetch; ++step)
            lds_.read(operands_[step], step, 0);
    }

    /// Unrolled until buffers and operand registers are back where they started.
    /// It leaves for `done` after a second trip.
    void loop(Label done) {
        const bool alternates = tuning_.buffers == 2 || product_.steps % product_.operand_sets != 0;
        const Label top = emit_.label("main_loop");
        const Label end = emit_.label("main_loop_end");
        const Label after_first = emit_.label("after_first_trip");
        const Condition finished = equal(Int(emit_, countdown_), lead());
        emit_.place(top);
        trip(0);
        if (alternates) {
            branch_if(emit_, finished, after_first);
            trip(1);
        }
        branch_if(emit_, !finished, top);
        emit_.place(end);
        if (alternates) {
            emit_.branch(Code::jump, done);
            emit_.place(after_first);
        }
    }

    void trip(int parity) {
        const int current = parity % tuning_.buffers;
        const int next = (parity + 1) % tuning_.buffers;
        const int ahead = tuning_.local_prefetch;
        const auto set = [&](int step) -> const StepOperands& {
            return operands_[(parity * product_.steps + step) % operands_.size()];
        };

        for (int step = 0; step < product_.steps; ++step) {
            const int read = step + ahead;
            if (read < product_.steps)
                lds_.read(set(read), read, current);
            if (step == 0)
                early_transfers(next);
            if (step == product_.steps - std::max(ahead, 1))
                change_tiles(current, next);
            if (read >= product_.steps)
                lds_.read(set(read), read - product_.steps, next);
            multiply_step(emit_, product_, sums_, set(step));
        }
    }

    void early_transfers(int next) {
        for (std::size_t index = 0; index < streams_.size(); ++index)
            if (tuning_.global_prefetch == 1)
                streams_[index].fetch(next);
            else if (lead() == 2 && tuning_.buffers == 2 && !is_direct(index))
                write(index, next, true);
    }

    void change_tiles(int current, int next) {
        const bool releases_first = tuning_.buffers == 1 || refills_current();
        if (releases_first)
            emit_.barrier(lds_.buffer(current));
        for (std::size_t index = 0; index < streams_.size(); ++index)
            if (tuning_.global_prefetch == 0 || (lead() == 2 && is_direct(index)))
                streams_[index].fetch(lead() == 2 ? current : next);
        for (std::size_t index = 0; index < streams_.size(); ++index)
            if (!is_direct(index) && (lead() == 1 || tuning_.buffers == 1))
                write(index, next, lead() == 2);
        advance_streams();
        emit_.barrier(releases_first ? lds_.buffer(next) : lds_.all_buffers());
    }

    void write(std::size_t index, int buffer, bool refill) {
        if (refill)
            writers_[index].write(buffer, [&](const LoadSlot& slot) { streams_[index].fetch(slot); });
        else
            writers_[index].write(buffer);
    }

    void advance_streams() {
        emit_.compute_into(countdown_, Code::s_add, countdown_, 1);
        for (TileStream& stream : streams_)
            stream.advance_tile();
    }

    Context& context_;
    Emitter& emit_;
    const ProductPlan& product_;
    const Tuning& tuning_;
    const RegisterTile& sums_;
    ProductTiles lds_;
    std::vector<TileWriter> writers_;
    std::vector<TileStream> streams_;
    std::vector<StepOperands> operands_;
    Range countdown_;
};

} // namespace

void multiply_pipelined(Context& context, const ProductPlan& product, const RegisterTile& sums, const Corner& corner,
                        const KRange& k, Visits visits) {
    Pipeline(context, product, sums).run(corner, k, visits);
}

} // namespace gemmery::amdgpu
