#include "lower/emitter.hpp"

#include <algorithm>
#include <limits>
#include <ranges>

namespace gemmery::amdgpu {
namespace {

constexpr Range barrier_order{space::order, {}, 0, 1};
constexpr std::array source_roles{role::src0, role::src1, role::src2};

constexpr std::size_t most_virtuals = std::numeric_limits<std::uint16_t>::max();

bool is_inline(std::int32_t bits) {
    const float size = std::abs(std::bit_cast<float>(bits));
    return (bits >= -16 && bits <= 64) || size == 0.5F || size == 1.0F || size == 2.0F || size == 4.0F;
}

bool is_literal(const Source& source) { return source.is_constant() && !is_inline(source.bits); }

Role result_role(const Instruction& instruction) {
    return instruction.find(role::vdst) != nullptr ? role::vdst : role::sdst;
}

void put_source(Instruction& instruction, Role role, const Source& source) {
    instruction.set(source.is_constant() ? Operand::immediate(role, source.bits)
                                         : Operand::of(role, source.range, Access::read));
}

} // namespace

Emitter::Emitter(const Vocabulary& words) : vocabulary(words), chip(words.chip) {
    kernel_.virtuals.reserve(1024);
    start_block();
}

void Emitter::add_in_order(std::span<const Instruction> instructions) {
    if (instructions.empty())
        return;
    kernel_.blocks[current_].keep_order = true;
    for (const Instruction& instruction : instructions)
        add(instruction);
    start_block();
}

Range Emitter::virtual_register(Space space, int count, int alignment, std::string name) {
    if (kernel_.virtuals.size() == most_virtuals)
        throw bad_input("the kernel would be too long; use a smaller tile, or list an intermediate as an output");
    kernel_.virtuals.push_back(
        {space, static_cast<std::uint16_t>(count), static_cast<std::uint16_t>(alignment), std::move(name)});
    return {space, static_cast<VirtualId>(kernel_.virtuals.size()), 0, static_cast<std::uint32_t>(count)};
}

Range Emitter::vgprs(int count, std::string name) {
    return virtual_register(space::vgpr, count, count > 1 ? chip.registers.vgpr_alignment : 1, std::move(name));
}

Range Emitter::first_bank_vgpr() { return vocabulary.operands.vgpr_bank == 0 ? vgprs() : vgpr(fixed_vgprs_++); }

Range Emitter::agprs(int count, std::string name) {
    return virtual_register(space::agpr, count, chip.registers.vgpr_alignment, std::move(name));
}

Range Emitter::sgprs(int count, std::string name) {
    return virtual_register(space::sgpr, count, std::min(count, 4), std::move(name));
}

Range Emitter::compute(Code code, Source a, Source b, Source c) {
    const Instruction& example = vocabulary[code];
    const Range like = example.range(result_role(example));
    const auto count = static_cast<int>(like.count);
    const Range result = count == 0 ? Range{} : like.space == space::sgpr ? sgprs(count) : vgprs(count);
    compute_into(result, code, a, b, c);
    return result;
}

void Emitter::compute_into(Range result, Code code, Source a, Source b, Source c) {
    const Instruction& example = vocabulary[code];
    std::array sources{a, b, c};
    std::size_t count = 0;
    while (count < sources.size() && example.find(source_roles[count]) != nullptr)
        ++count;
    if (chip.isa().info(example.opcode).unit != Unit::salu) {
        if (code != Code::v_mov)
            legalise_vector({sources.data(), count});
    } else if (count == 2 && is_literal(a) && is_literal(b)) {
        sources[0] = in_sgpr(a.bits);
    }

    Instruction& instruction = add(example);
    put(instruction, result_role(example), result);
    for (std::size_t index = 0; index < count; ++index)
        put_source(instruction, source_roles[index], sources[index]);
}

// The last source goes first, since only there must an SGPR stay one: it is a lane mask.
void Emitter::legalise_vector(std::span<Source> sources) {
    int scalars = 0;
    bool has_literal = false;
    for (Source& source : std::views::reverse(sources)) {
        if (!source.is_scalar() || (source.is_constant() && !is_literal(source)))
            continue;
        if (++scalars > vocabulary.operands.scalar_sources)
            source = in_vgprs(source);
        else if (source.is_constant() && (std::exchange(has_literal, true) || !vocabulary.operands.vector_literals))
            source = in_sgpr(source.bits);
    }
}

Range Emitter::in_sgpr(std::int32_t bits) {
    // Only recent ones are used again, so that few are alive at once.
    constexpr std::size_t remembered = 8;
    const std::span recent = std::span(constants_).last(std::min(constants_.size(), remembered));
    for (const HeldConstant& held : recent)
        if (held.block == current_ && held.bits == bits)
            return held.sgpr;
    constants_.push_back({current_, bits, variable(bits)});
    return constants_.back().sgpr;
}

Source Emitter::vector_constant(std::int32_t bits) {
    return vocabulary.operands.vector_literals ? Source(bits) : Source(in_sgpr(bits));
}

void Emitter::move(Range to, Source from) {
    const Code code = to.space == space::sgpr                                  ? Code::s_mov
                      : to.space == space::agpr                                ? Code::v_to_accumulator
                      : !from.is_constant() && from.range.space == space::agpr ? Code::v_from_accumulator
                                                                               : Code::v_mov;
    const Instruction& example = vocabulary[code];
    const Role result = result_role(example);
    for (std::uint32_t index = 0; index < to.count; ++index) {
        Instruction& instruction = add(example);
        put(instruction, result, to[index]);
        put_source(instruction, role::src0, from.word(static_cast<int>(index)));
    }
}

Range Emitter::in_vgprs(Source source) {
    if (!source.is_constant() && source.range.space == space::vgpr)
        return source.range;
    const Range copy = vgprs(std::max(1, static_cast<int>(source.range.count)));
    move(copy, source);
    return copy;
}

Range Emitter::variable(Source start, std::string name) {
    const Range sgpr = sgprs(1, std::move(name));
    move(sgpr, start);
    return sgpr;
}

Instruction& Emitter::add(const Instruction& instruction) {
    Instruction& added = kernel_.blocks[current_].instructions.emplace_back(instruction);
    added.comment = std::exchange(comment_, 0);
    return added;
}

void Emitter::note(std::string comment) {
    kernel_.comments.push_back(std::move(comment));
    comment_ = static_cast<std::uint16_t>(kernel_.comments.size());
}

Range Emitter::lds_buffers(int count) {
    const auto units = static_cast<std::uint32_t>(count);
    return {space::lds_buffer, {}, std::exchange(lds_buffers_, lds_buffers_ + units), units};
}

void Emitter::barrier(Range buffers) {
    for (const Code code : {Code::barrier, Code::barrier_wait})
        if (vocabulary.has(code)) {
            Instruction& instruction = add(code);
            tag(instruction, buffers, Access::read_write);
            tag(instruction, barrier_order, Access::read_write);
        }
}

void Emitter::pin_between_barriers(Instruction& instruction) { tag(instruction, barrier_order, Access::read); }

void Emitter::start_block() {
    current_ = static_cast<std::uint32_t>(kernel_.blocks.size());
    kernel_.blocks.emplace_back().instructions.reserve(32);
}

Label Emitter::label(std::string_view name) {
    labels_.emplace_back(fmt::format("{}_{}", name, labels_.size()), 0);
    return static_cast<Label>(labels_.size() - 1);
}

void Emitter::place(Label label) {
    if (!kernel_.blocks[current_].instructions.empty())
        start_block();
    auto& [name, block] = labels_[static_cast<std::size_t>(label)];
    kernel_.blocks[current_].label = name;
    block = current_;
}

void Emitter::branch(Code code, Label target) {
    Instruction& instruction = add(code);
    instruction.operands.erase_if([](const Operand& operand) { return operand.role == role::simm16; });
    instruction.set(Operand::block(role::target, static_cast<std::uint32_t>(target)));
    start_block();
}

Anchor Emitter::anchor() {
    const Anchor here{current_};
    start_block();
    return here;
}

Emitter::Detour::Detour(Emitter& emitter, Anchor anchor)
    : emitter_(emitter), resume_(std::exchange(emitter.current_, static_cast<std::uint32_t>(anchor))) {}

Kernel Emitter::finish() && {
    add(Code::end);
    for (Block& block : kernel_.blocks)
        if (!block.instructions.empty()) {
            Instruction& last = block.instructions.back();
            if (const Operand* target = last.find(role::target))
                last.set(Operand::block(role::target, labels_[target->value()].second));
        }
    return std::move(kernel_);
}

} // namespace gemmery::amdgpu
