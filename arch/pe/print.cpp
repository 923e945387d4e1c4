// The text form, which is also what the executor takes. docs/pe.md has its grammar.

#include "parts.hpp"
#include "syntax.hpp"

#include <gemmery/pe/commands.hpp>
#include <gemmery/text.hpp>

#include <fmt/format.h>

#include <bit>

namespace gemmery::pe {
namespace {

class Printer {
public:
    Printer(const Kernel& kernel, std::string& text) : kernel_(kernel), text_(text) {}

    void kernel() {
        for (const std::string_view line : split(kernel_.summary, "\r\n"))
            put("; {}\n", line);
        put(".kernel {}\n", kernel_.name);
        for (const ArgumentSlot& slot : kernel_.arguments)
            put(".argument {} {}\n", slot.name,
                std::ranges::find(argument_kinds, slot.type, &ArgumentKind::type)->name);
        const TileGrid grid = TileGrid::of(kernel_);
        put(".tiles {} {} {} of {} {}\n", grid.batches, grid.tiles[0], grid.tiles[1], grid.tile[0], grid.tile[1]);
        for (const Block& block : kernel_.blocks) {
            if (!block.label.empty())
                put("{}:\n", block.label);
            for (const Instruction& instruction : block.instructions) {
                text_ += "    ";
                step(instruction);
                text_ += '\n';
            }
        }
    }

    void step(const Instruction& instruction) {
        std::visit([this](const auto& step) { print(step); }, to_step(instruction));
    }

private:
    template <typename... Args> void put(fmt::format_string<Args...> format, Args&&... args) {
        fmt::format_to(std::back_inserter(text_), format, std::forward<Args>(args)...);
    }

    void print(const Next& next) { put("next {}", kernel_.blocks[next.block].label); }

    void print(const Wait& wait) {
        put("{:9} wait {} {}", name_of(wait.engine), name_of(wait.awaited), wait.outstanding);
    }

    void print(const Command& command) {
        const Operation& operation = command.operation;
        put("{:9} ", name_of(command.engine));
        if (is_dma(command.engine))
            text_ += "copy";
        else
            put("{}.{}{}", name_of(operation.kind), name_of(operation.compute), operation.accumulate ? ".add" : "");
        for (const auto operand : Operation::operands) {
            if (!(operation.*operand))
                continue;
            text_ += operand == &Operation::out ? " " : ", ";
            if (operand == &Operation::scales_a || operand == &Operation::scales_b)
                text_ += operand == &Operation::scales_a ? "scales_a " : "scales_b ";
            print(operation.*operand);
        }
        for (ScalarSet rest = operation.guard; rest != 0; rest &= rest - 1)
            put(" if %{}", kernel_.arguments[std::countr_zero(rest)].name);
    }

    void print(const Handle& handle) {
        if (handle.space == MemorySpace::constant)
            return put("#{}", handle.value);
        if (handle.space == MemorySpace::tcm)
            text_ += "tcm";
        else
            put("%{}", kernel_.arguments[handle.argument].name);
        if (!handle.addressed())
            return;
        put("+{:#x}", handle.address);
        if (handle.bit != 0)
            put("+{}", handle.bit);
        put(":{}[", name_of(handle.dtype));
        for (const Dimension& axis : handle.axes) {
            put("{}{}*{}", &axis == handle.axes.data() ? "" : " ", axis.extent, axis.stride);
            if (axis.follows != Follows::nothing)
                put("@{}<{}", axis.follows == Follows::tile_row ? 'm' : 'n', axis.bound);
        }
        text_ += ']';
        if (handle.batch_stride != 0)
            put("*{}", handle.batch_stride);
    }

    const Kernel& kernel_;
    std::string& text_;
};

class TextCodec final : public Codec {
public:
    TextCodec(const Machine& machine, std::string target) : machine_(machine), target_(std::move(target)) {}

    std::string_view text_ending() const override { return ".s"; }
    std::string_view binary_ending() const override { return text_ending(); }

    std::string print(const Module& module) const override {
        std::string text = fmt::format("{} {}\n", target_directive, target_);
        for (const Kernel& kernel : module.kernels) {
            text += '\n';
            Printer(kernel, text).kernel();
        }
        return text;
    }

    std::string print(const Kernel& kernel, const Instruction& instruction) const override {
        std::string text;
        Printer(kernel, text).step(instruction);
        return text;
    }

    std::string encode(const Module& module) const override { return print(module); }

    Module read(const SourceFile& file, const ReadOptions& /*options*/) const override {
        return read_text(file, machine_);
    }

private:
    const Machine& machine_;
    std::string target_;
};

} // namespace

std::unique_ptr<Codec> make_codec(const Machine& machine, std::string target) {
    return std::make_unique<TextCodec>(machine, std::move(target));
}

} // namespace gemmery::pe
