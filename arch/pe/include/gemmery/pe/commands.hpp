#pragma once

// The PE's instruction set. A sequencer hands each command and wait to its engine's queue, and
// stalls only when that queue is full.

#include <gemmery/kernel.hpp>
#include <gemmery/pe/machine.hpp>
#include <gemmery/pe/operation.hpp>

#include <variant>

namespace gemmery::pe {

/// Ranges count bytes of scratch, and whole buffers by their argument.
inline constexpr Space scratch_space{0};
inline constexpr Space buffer_space{1};

/// On a DMA engine the operation is a `cast` between equal types.
struct Command {
    Engine engine;
    Operation operation;

    /// Of a DMA.
    const Handle& off_chip() const { return engine == Engine::dma_read ? operation.a : operation.out; }
};

/// `engine` goes on once no more than `outstanding` of the commands so far given to `awaited` are unfinished.
struct Wait {
    Engine engine;
    Engine awaited;
    int outstanding = 0;
};

/// Starts the PE's next output tile at `block`. With none left, the kernel ends when its engines do.
struct Next {
    std::uint32_t block = 0;
};

using Step = std::variant<Command, Wait, Next>;

Instruction to_instruction(const Step& step);
Step to_step(const Instruction& instruction);
/// The engine of a Command; nothing for other steps.
std::optional<Engine> commanded_engine(const Instruction& instruction);

/// How a kernel's output is cut up. Tiles are numbered by batch, row and column, and dealt to the
/// launch's PEs in turn.
struct TileGrid {
    std::int64_t batches = 1;
    Shape tiles{1, 1};
    Shape tile{1, 1};

    std::int64_t count() const { return batches * tiles[0] * tiles[1]; }
    /// The part of `handle` that lies inside its tensor in tile `index`, following nothing.
    Handle locate(const Handle& handle, std::int64_t index) const;

    static TileGrid of(const Kernel& kernel);
    void store_in(Kernel& kernel) const;
};

} // namespace gemmery::pe
