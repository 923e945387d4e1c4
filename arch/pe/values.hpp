#pragma once

#include <gemmery/pe/machine.hpp>

#include <cstddef>
#include <map>
#include <span>
#include <vector>

namespace gemmery::pe {

/// Copies elements between two matrices of one shape and type. Each pointer is its handle's first byte.
void copy_elements(const Handle& from, const std::byte* source, const Handle& to, std::byte* target);

/// One PE's scratch, and the arithmetic of its matrix and vector engines.
class Datapath {
public:
    Datapath(Scratch scratch, std::span<const double> scalars);

    /// Fills the scratch with NaNs, so that reading what was never written shows.
    void reset();
    std::byte* at(const Handle& handle) { return bytes_.data() + (handle.address - base_); }
    void compute(const Operation& operation);

private:
    template <typename T> void compute_in(const Operation& operation);
    /// Row-major, broadcast to `shape`.
    template <typename T> std::vector<T> read(Handle handle, Shape shape);
    template <typename T>
    std::vector<T> read_scaled(const Handle& handle, const Handle& scales, std::size_t depth_axis);
    template <typename T> void write(const Handle& handle, const std::vector<T>& values);
    const std::vector<float>& values_of(DType narrow_type);

    std::uint64_t base_;
    std::vector<std::byte> bytes_;
    std::span<const double> scalars_;
    std::map<DType, std::vector<float>> decoded_;
};

} // namespace gemmery::pe
