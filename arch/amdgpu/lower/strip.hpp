#pragma once

#include "lower/context.hpp"
#include "lower/convert.hpp"

namespace gemmery::amdgpu {

/// Some fragments of a register tile that follow each other along the run axis. Each lane holds a
/// part of one line.
struct Strip {
    Axis run_axis = column_axis;
    FragmentLayout layout;
    int fragments = 1;
    Int start; ///< along the run axis, for the wave; inside the tensor, and a multiple of length()
    Int line;  ///< each lane's index along the other axis, which may be outside

    int length() const { return fragments * layout.side; }
    int elements() const { return fragments * layout.slots(); }
    /// How far one of a lane's elements is from its first.
    int offset(int element) const {
        return element / layout.slots() * layout.side + layout.k_of(0, element % layout.slots());
    }
    /// The index of each lane's first element.
    Int first(Context& context) const { return start + context.lane() / layout.side * layout.run; }
    /// Whether every such strip lies wholly within `extent`.
    bool divides(const Int& extent) const { return extent.is_constant() && extent.source().bits % length() == 0; }
};

/// A lane's elements of a strip, in a register type. A single one stands for them all.
struct Values {
    DType type = DType::f32;
    std::vector<Source> items;

    const Source& operator[](int element) const { return items[items.size() == 1 ? 0 : element]; }
    Values as(Emitter& emit, DType wanted) const {
        Values converted{wanted, items};
        for (Source& item : converted.items)
            item = convert(emit, item, type, wanted);
        return converted;
    }
    /// One for each element.
    std::vector<Source> spread(int elements) const {
        return items.size() == 1 ? std::vector<Source>(elements, items[0]) : items;
    }
};

/// Elements outside the tensor are some number, and no byte outside it is read.
Values load_strip(Context& context, TensorId id, const Strip& strip);

void store_strip(Context& context, TensorId id, const Strip& strip, const Values& values);

/// Replaces the elements at or past `extent` along the run axis.
Values fill_outside(Context& context, const Strip& strip, const Values& values, const Int& extent, double filler);

} // namespace gemmery::amdgpu
