#pragma once

#include <gemmery/pe/machine.hpp>
#include <gemmery/pe/operation.hpp>

#include <array>
#include <span>
#include <string_view>
#include <vector>

namespace gemmery::pe {

struct Tiling {
    std::int64_t m = 32;
    std::int64_t n = 32;
    std::int64_t k = 64;
    int buffers = 2; ///< of each kind of staging buffer; 2 lets DMA run beside compute

    /// The rows, columns and depth of one step of `composite`, before the cut at its edges.
    std::array<std::int64_t, 3> step_of(const Operation& composite) const;
};

enum class StageType : std::uint8_t { dma_read, gemm, math, store, dma_write };

std::string_view name_of(StageType type);
Engine engine_of(StageType type);

struct Stage {
    StageType type;
    std::string_view operand; ///< what a DMA moves: "A", "B", "ScaleA", "ScaleB" or "Out"
    Operation operation;
};

/// All that makes one piece of a composite's result.
struct Tile {
    std::size_t composite = 0;
    Shape origin{};
    std::vector<Stage> stages;
};

/// Cuts composites into tiles. An operand in HBM is streamed through staging buffers, and a pinned
/// one is used where it lies; a result is written by DMA only if it lives in HBM.
class Tiler {
public:
    /// The staging buffers take the top of `scratch`. `composites` must outlive the tiler.
    Tiler(std::span<const Operation> composites, Tiling tiling, Scratch scratch);

    std::int64_t staging_bytes() const { return staging_bytes_; }
    /// Each call takes the staging buffers in turn from where the last one stopped, so after
    /// `buffers` calls the tiles repeat.
    std::vector<Tile> tiles();

private:
    /// The first four are a product's inputs. Elementwise work has its own two, so that an epilogue
    /// does not hold up the next tile's product.
    enum Purpose : std::uint8_t { first_elementwise = 4, accumulator = 6, result, purposes };

    struct Ring {
        std::uint64_t address = 0;
        std::int64_t slot_bytes = 0;
        int turn = 0;
    };

    static Purpose purpose_of(const Operation& composite, std::size_t input);
    Handle staged(Purpose purpose, const Handle& like, DType dtype);
    void stream_inputs(Operation& step, std::vector<Stage>& stages);
    std::vector<Stage> stages_of(const Operation& composite, Shape origin);

    std::span<const Operation> composites_;
    Tiling tiling_;
    std::array<Ring, purposes> rings_;
    std::int64_t staging_bytes_ = 0;
};

/// The step of `composite` that starts at a row, column and depth, with its operands where they live.
Operation step_at(const Operation& composite, std::array<std::int64_t, 3> origin, std::array<std::int64_t, 3> size);

} // namespace gemmery::pe
