#include "lower/sweep.hpp"

#include <algorithm>

namespace gemmery::amdgpu {

Sweep::Sweep(Context& context, const Frame* frame, const Int& first_line, const Int& extent, int tile,
             const StagedProduct* own)
    : context_(context), first_line_(first_line), extent_(extent), tile_(tile),
      loops_(!(extent < tile + 1).known().value_or(false)) {
    // Tags are handed out in order, so these sets are neighbours.
    const auto add_set = [&](Range set) {
        buffers_ = sets_++ == 0 ? set : buffers_.slice(0, set.end() - buffers_.first);
    };
    if (own != nullptr && own->buffers().count != 0)
        add_set(own->buffers());
    for (std::size_t index = 0; frame != nullptr && index < frame->products.size(); ++index)
        if (frame->products[index].resident)
            add_set(resident_.emplace_back(context, frame->products[index].plan).buffers());
}

StagedProduct::Place Sweep::place_of(const StagedProduct& product, const Int& start) {
    return {{start, first_line_}, 0, static_cast<std::int32_t>(product.plan().problem.k)};
}

void Sweep::run(Visits visits, const std::function<void(const Int&, const Int&)>& body) {
    Emitter& emit = context_.emit;
    const Label top = emit.label("sweep");
    const Label done = emit.label("swept");
    branch_if(emit, extent_ < 1, done);
    for (StagedProduct& product : resident_)
        product.fetch(place_of(product, 0));
    if (visits == Visits::many && sets_ != 0)
        emit.barrier(buffers_);
    for (StagedProduct& product : resident_)
        product.commit(place_of(product, 0), 1);

    if (loops_) {
        start_ = {emit, emit.variable(0)};
        emit.place(top);
    }
    const bool whole_tiles = extent_.is_constant() && extent_.source().bits % tile_ == 0;
    body(start_, whole_tiles ? tile_ : min(extent_ - start_, tile_));
    if (loops_) {
        emit.compute_into(start_.source().range, Code::s_add, start_, tile_);
        branch_if(emit, start_ < extent_, top);
    }
    emit.place(done);
}

void Sweep::refill(StagedProduct& product, const StagedProduct::Place& place, int side) {
    if (product.buffers().count == 0)
        return;
    if (loops_ && sets_ == 1)
        context_.emit.barrier(buffers_);
    product.commit(place, side);
    context_.emit.barrier(buffers_);
}

void Sweep::multiply_resident(const ProductPlan& product, const RegisterTile& sums) {
    const auto staged = std::ranges::find(resident_, &product, [](const StagedProduct& each) { return &each.plan(); });
    refill(*staged, place_of(*staged, start_), 0);
    if (loops_) {
        Emitter& emit = context_.emit;
        const Label last = emit.label("last_tile");
        const Int next = start_ + tile_;
        branch_if(emit, next >= extent_, last);
        staged->fetch(place_of(*staged, next), 0);
        emit.place(last);
    }
    staged->multiply(sums);
}

} // namespace gemmery::amdgpu
