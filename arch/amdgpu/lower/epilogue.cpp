// The epilogue is a loop over strips, so its code exists once however large the tile. Registers
// cannot be indexed, so each trip branches to a few moves that bring its strip's accumulators in.

#include "lower/epilogue.hpp"

namespace gemmery::amdgpu {
namespace {

class Epilogue {
public:
    Epilogue(Context& context, const Frames& frames, const FrameTile& tile)
        : context_(context), emit_(context.emit), frames_(frames), frame_(context.stage.frame), tile_(tile),
          strips_per_line_(frame_.tiling.fragments[0] / context.stage.strip),
          strips_(strips_per_line_ * frame_.tiling.fragments[1]) {}

    void run(const Corner& corner) {
        const Tiling& tiling = frame_.tiling;
        const Corner wave{corner[0] + context_.wave_offset(tiling, 0), corner[1] + context_.wave_offset(tiling, 1)};
        const Label top = emit_.label("epilogue");
        const Label next = emit_.label("next_strip");
        const Int index = strips_ == 1 ? Int(0) : Int(emit_, emit_.variable(0, "strip"));
        emit_.place(top);

        const int fragments = context_.stage.strip;
        const Int start = wave[0] + index % strips_per_line_ * (fragments * tiling.side);
        const Int first_line = wave[1] + index / strips_per_line_ * tiling.side;
        branch_if(emit_, start >= context_.extent(frame_.root, frame_.run_axis), next);
        branch_if(emit_, first_line >= context_.extent(frame_.root, other_axis(frame_.run_axis)), next);
        const std::vector<Held> held = bring_in(index);
        const Strip strip{frame_.run_axis, context_.stage.layout, fragments, start,
                          first_line + context_.thread() % tiling.side};
        store_strip(context_, frame_.root, strip, evaluate(context_, frame_.root, strip, held));

        emit_.place(next);
        if (strips_ > 1) {
            emit_.compute_into(index.source().range, Code::s_add, index, 1);
            branch_if(emit_, index < strips_, top);
        }
    }

private:
    std::vector<Held> held_by(int strip) const {
        const int fragments = context_.stage.strip;
        return frames_.held(frame_, tile_, strip % strips_per_line_ * fragments, fragments, strip / strips_per_line_);
    }

    std::vector<Held> bring_in(const Int& index) {
        std::vector<Held> held = held_by(0);
        if (strips_ == 1 || held.empty())
            return held;
        for (Held& tensor : held)
            for (Range& registers : tensor.registers)
                registers = emit_.vgprs(static_cast<int>(registers.count));
        const Label done = emit_.label("strip");
        bisect(index, 0, strips_, held, done);
        emit_.place(done);
        return held;
    }

    void bisect(const Int& index, int first, int end, const std::vector<Held>& into, Label done) {
        if (end - first > 1) {
            const int middle = (first + end) / 2;
            const Label upper = emit_.label("strips");
            branch_if(emit_, index >= middle, upper);
            bisect(index, first, middle, into, done);
            emit_.place(upper);
            bisect(index, middle, end, into, done);
            return;
        }
        const std::vector<Held> from = held_by(first);
        for (std::size_t tensor = 0; tensor < from.size(); ++tensor)
            for (std::size_t part = 0; part < from[tensor].registers.size(); ++part)
                emit_.move(into[tensor].registers[part], from[tensor].registers[part]);
        if (end != strips_)
            emit_.branch(Code::jump, done);
    }

    Context& context_;
    Emitter& emit_;
    const Frames& frames_;
    const Frame& frame_;
    const FrameTile& tile_;
    int strips_per_line_;
    int strips_;
};

} // namespace

void write_output(Context& context, const Frames& frames, const FrameTile& tile, const Corner& corner) {
    Epilogue(context, frames, tile).run(corner);
}

} // namespace gemmery::amdgpu
