#pragma once

#include <gemmery/dtype.hpp>

#include <array>
#include <cstdint>

namespace gemmery::pe {

/// Rows and columns.
using Shape = std::array<std::int64_t, 2>;

constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }
constexpr std::int64_t round_up(std::int64_t a, std::int64_t b) { return ceil_div(a, b) * b; }

/// Set in the physical address of all scratch. No DMA may use such an address off chip.
inline constexpr std::uint64_t scratch_address_bit = std::uint64_t{1} << 61;

enum class MemorySpace : std::uint8_t {
    none,     ///< an absent operand
    hbm,      ///< off chip, at `address` in the buffer `argument`
    tcm,      ///< the PE's scratch
    scalar,   ///< the kernel argument `argument`
    constant, ///< `value`
};

/// A kernel runs once for each tile of its output. An axis of an HBM handle may move with that tile.
enum class Follows : std::uint8_t { nothing, tile_row, tile_column };

struct Dimension {
    std::int64_t extent = 1;
    std::int64_t stride = 0; ///< in elements
    Follows follows = Follows::nothing;
    /// If it follows: the elements from its start in the first tile to the tensor's edge. Past
    /// the edge, DMA reads zeros and writes nothing.
    std::int64_t bound = 0;

    friend bool operator==(const Dimension&, const Dimension&) = default;
};

/// Equal runs of consecutive elements, `pitch` elements apart.
struct Runs {
    std::int64_t count = 0;
    std::int64_t length = 0;
    std::int64_t pitch = 0;
};

/// A matrix, and where it lives.
struct Handle {
    MemorySpace space = MemorySpace::none;
    DType dtype = DType::f32;
    std::uint8_t bit = 0; ///< where in its first byte a narrow type starts
    std::uint32_t argument = 0;
    std::uint64_t address = 0;
    std::array<Dimension, 2> axes;
    std::int64_t batch_stride = 0;
    double value = 0;

    /// Dense and row-major.
    static Handle matrix(MemorySpace space, std::uint64_t address, Shape shape, DType dtype);
    static Handle scalar(std::uint32_t argument);
    static Handle constant(double value);

    explicit operator bool() const { return space != MemorySpace::none; }
    /// Whether it is already on chip, so that nothing has to fetch it.
    bool pinned() const { return space != MemorySpace::hbm; }
    bool addressed() const { return space == MemorySpace::hbm || space == MemorySpace::tcm; }
    std::uint64_t physical_address() const {
        return space == MemorySpace::tcm ? address | scratch_address_bit : address;
    }

    std::int64_t rows() const { return axes[0].extent; }
    std::int64_t columns() const { return axes[1].extent; }
    Shape shape() const { return {rows(), columns()}; }
    bool column_major() const { return rows() > 1 && (columns() == 1 || axes[0].stride < axes[1].stride); }
    /// Its elements in the order of their addresses.
    Runs runs() const;
    /// From `address` to the end of its last element.
    std::int64_t bytes() const;

    Handle transposed() const;
    Handle advanced(std::int64_t elements) const;
    /// The part of `size` at `origin`, cut at the edges. An axis of extent 1 broadcasts, and stays.
    Handle slice(Shape origin, Shape size) const;

    friend bool operator==(const Handle&, const Handle&) = default;
};

std::int64_t dense_bytes(Shape shape, DType dtype);

} // namespace gemmery::pe
