#include <gemmery/pe/handle.hpp>

#include <algorithm>
#include <utility>

namespace gemmery::pe {

Handle Handle::matrix(MemorySpace space, std::uint64_t address, Shape shape, DType dtype) {
    return {.space = space, .dtype = dtype, .address = address, .axes = {{{shape[0], shape[1]}, {shape[1], 1}}}};
}

Handle Handle::scalar(std::uint32_t argument) { return {.space = MemorySpace::scalar, .argument = argument}; }

Handle Handle::constant(double value) { return {.space = MemorySpace::constant, .value = value}; }

Runs Handle::runs() const {
    const Dimension& inner = axes[column_major() ? 0 : 1];
    const Dimension& outer = axes[column_major() ? 1 : 0];
    if (inner.extent > 1 && inner.stride != 1)
        return {inner.extent, 1, inner.stride}; // only a vector can be like this
    if (outer.extent == 1 || outer.stride == inner.extent)
        return {1, inner.extent * outer.extent, inner.extent * outer.extent};
    return {outer.extent, inner.extent, outer.stride};
}

std::int64_t Handle::bytes() const {
    if (rows() == 0 || columns() == 0)
        return 0;
    const std::int64_t elements = (rows() - 1) * axes[0].stride + (columns() - 1) * axes[1].stride + 1;
    return ceil_div(bit + elements * bits_of(dtype), 8);
}

Handle Handle::transposed() const {
    Handle result = *this;
    std::swap(result.axes[0], result.axes[1]);
    return result;
}

Handle Handle::advanced(std::int64_t elements) const {
    const auto bits = static_cast<std::uint64_t>(bit + elements * bits_of(dtype));
    Handle result = *this;
    result.address += bits / 8;
    result.bit = bits % 8;
    return result;
}

Handle Handle::slice(Shape origin, Shape size) const {
    if (!addressed())
        return *this;
    Handle result = *this;
    std::int64_t offset = 0;
    for (std::size_t index = 0; index < axes.size(); ++index) {
        Dimension& axis = result.axes[index];
        if (axis.extent == 1)
            continue;
        offset += origin[index] * axis.stride;
        axis.extent = std::min(size[index], axis.extent - origin[index]);
        if (axis.follows != Follows::nothing)
            axis.bound -= origin[index];
    }
    return result.advanced(offset);
}

std::int64_t dense_bytes(Shape shape, DType dtype) { return ceil_div(shape[0] * shape[1] * bits_of(dtype), 8); }

} // namespace gemmery::pe
