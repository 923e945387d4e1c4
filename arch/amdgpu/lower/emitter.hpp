#pragma once

#include "lower/memory_access.hpp"

#include <gemmery/kernel.hpp>

#include <bit>
#include <optional>
#include <vector>

namespace gemmery::amdgpu {

/// What an instruction reads: registers, or a 32-bit constant.
struct Source {
    Source(std::int32_t constant = 0) : bits(constant) {}
    Source(Range registers) : range(registers) {}
    static Source of_float(float value) { return std::bit_cast<std::int32_t>(value); }

    bool is_constant() const { return range.count == 0; }
    bool is_scalar() const { return is_constant() || range.space == space::sgpr; }
    Source word(int index) const { return is_constant() ? Source(index == 0 ? bits : 0) : Source(range[index]); }
    friend bool operator==(const Source&, const Source&) = default;

    Range range;
    std::int32_t bits = 0;
};

enum class Label : std::uint32_t {};
/// A block that later code can still add to.
enum class Anchor : std::uint32_t {};

/// Builds a kernel from chip-neutral operations on virtual registers. Sources that the chip's
/// encoding cannot take are moved to registers that it can.
class Emitter {
public:
    explicit Emitter(const Vocabulary& words);

    Range vgprs(int count = 1, std::string name = {});
    /// For an operand that cannot name a bank.
    Range first_bank_vgpr();
    Range agprs(int count, std::string name = {});
    Range sgprs(int count = 1, std::string name = {});

    /// Returns the result, in new registers.
    Range compute(Code code, Source a, Source b = {}, Source c = {});
    void compute_into(Range result, Code code, Source a, Source b = {}, Source c = {});
    /// Between any files. A constant fills the first register, and zeros the others.
    void move(Range to, Source from);
    Range in_vgprs(Source source);
    /// A new SGPR that starts with this value.
    Range variable(Source start, std::string name = {});

    /// The reference is valid until the next instruction is added.
    Instruction& add(const Instruction& instruction);
    Instruction& add(Code code) { return add(vocabulary[code]); }
    Instruction& add(const BufferAccess& access) { return add(lower(vocabulary, access)); }
    Instruction& add(const GlobalAccess& access) { return add(lower(vocabulary, access)); }
    /// The scheduler leaves them, and the rest of their block, as they are.
    void add_in_order(std::span<const Instruction> instructions);
    /// A comment for the next instruction.
    void note(std::string comment);

    /// Tags for `count` LDS buffers that nothing else uses.
    Range lds_buffers(int count);
    /// All waves meet, each having finished with these buffers.
    void barrier(Range buffers);
    /// Keeps an instruction between the barriers before and after it.
    static void pin_between_barriers(Instruction& instruction);

    Label label(std::string_view name);
    void place(Label label);
    void branch(Code code, Label target);
    Anchor anchor();

    /// While it lives, new instructions go to the end of an earlier block.
    class Detour {
    public:
        Detour(Emitter& emitter, Anchor anchor);
        Detour(const Detour&) = delete;
        Detour& operator=(const Detour&) = delete;
        ~Detour() { emitter_.current_ = resume_; }

    private:
        Emitter& emitter_;
        std::uint32_t resume_;
    };

    /// An SGPR with this constant, unless vector instructions can hold it themselves.
    Source vector_constant(std::int32_t bits);

    Kernel finish() &&;

    const Vocabulary& vocabulary;
    const Chip& chip;

private:
    struct HeldConstant {
        std::uint32_t block;
        std::int32_t bits;
        Range sgpr;
    };

    Range virtual_register(Space space, int count, int alignment, std::string name);
    Range in_sgpr(std::int32_t bits);
    void legalise_vector(std::span<Source> sources);
    void start_block();

    Kernel kernel_;
    std::uint32_t current_ = 0;
    std::vector<std::pair<std::string, std::uint32_t>> labels_; ///< each one's name and block
    std::vector<HeldConstant> constants_;
    std::uint32_t fixed_vgprs_ = 1; ///< v0 has the thread's number
    std::uint32_t lds_buffers_ = 0;
    std::uint16_t comment_ = 0;
};

/// Says that an instruction reads or writes an LDS buffer.
inline void tag(Instruction& instruction, Range buffer, Access access) {
    instruction.operands.push_back(Operand::of(role::tag, buffer, access));
}

} // namespace gemmery::amdgpu
