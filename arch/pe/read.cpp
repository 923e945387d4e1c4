// Reads the text form. All that can be wrong with a command on its own is refused here, so the
// observer, the timing model and the executor can trust what they get.

#include "parts.hpp"
#include "syntax.hpp"

#include <gemmery/pe/commands.hpp>
#include <gemmery/text.hpp>

#include <charconv>
#include <limits>

namespace gemmery::pe {
namespace {

constexpr std::int64_t largest_extent = std::numeric_limits<std::int32_t>::max();
constexpr std::int64_t largest_offset = std::int64_t{1} << 56;

constexpr bool is_name_character(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

/// The words, numbers and signs of one line.
class Line {
public:
    explicit Line(std::string_view text) : start_(text.data()), rest_(text.substr(0, text.find(';'))) {}

    /// Of what comes next.
    std::uint32_t column() { return static_cast<std::uint32_t>(skip_blanks().data() - start_) + 1; }

    bool at_end() { return skip_blanks().empty(); }

    bool accept(std::string_view sign) {
        if (!skip_blanks().starts_with(sign))
            return false;
        rest_.remove_prefix(sign.size());
        return true;
    }

    void expect(std::string_view sign) {
        if (!accept(sign))
            throw expected(fmt::format("'{}'", sign));
    }

    std::string_view word() {
        const auto length =
            static_cast<std::size_t>(std::ranges::find_if_not(skip_blanks(), is_name_character) - rest_.begin());
        if (length == 0)
            throw expected("a name or a number");
        const std::string_view result = rest_.substr(0, length);
        rest_.remove_prefix(length);
        return result;
    }

    std::int64_t integer(std::int64_t least, std::int64_t most) {
        const bool negative = accept("-");
        const int base = accept("0x") ? 16 : 10;
        std::int64_t value = 0;
        take(std::from_chars(rest_.begin(), rest_.end(), value, base));
        value = negative && value > 0 ? -value : value;
        if (value < least || value > most)
            throw bad_input("{} is out of range; use {} to {}", value, least, most);
        return value;
    }

    double number() {
        double value = 0;
        take(std::from_chars(rest_.begin(), rest_.end(), value));
        return value;
    }

    /// The rest, as far as a blank.
    std::string_view token() {
        skip_blanks();
        const std::string_view result = rest_.substr(0, rest_.find_first_of(blanks));
        rest_.remove_prefix(result.size());
        return result;
    }

    Error expected(std::string_view what) {
        return at_end() ? bad_input("expected {} at the end of the line", what)
                        : bad_input("expected {}, not {:?}", what, token().substr(0, 40));
    }

private:
    static constexpr std::string_view blanks = " \t\r";

    const std::string_view& skip_blanks() {
        rest_.remove_prefix(std::min(rest_.find_first_not_of(blanks), rest_.size()));
        return rest_;
    }

    void take(std::from_chars_result result) {
        if (result.ec != std::errc{})
            throw expected("a number");
        rest_.remove_prefix(result.ptr - rest_.data());
    }

    const char* start_;
    std::string_view rest_;
};

/// Calls `visit` with each line that is not blank and its number, until it returns false.
void for_each_line(std::string_view text, auto visit) {
    if (constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF"; text.starts_with(byte_order_mark))
        text.remove_prefix(byte_order_mark.size());
    for (std::uint32_t number = 1; !text.empty(); ++number) {
        const std::size_t end = std::min(text.find('\n'), text.size() - 1);
        Line line(text.substr(0, text[end] == '\n' ? end : end + 1));
        if (!line.at_end() && !visit(line, number))
            return;
        text.remove_prefix(end + 1);
    }
}

/// The enumerator up to `last` that has this name.
template <typename Enum> Enum named(std::string_view word, Enum last, std::string_view what) {
    std::vector<std::string_view> known;
    for (int index = 0; index <= static_cast<int>(last); ++index)
        if (equal_ignoring_case(name_of(static_cast<Enum>(index)), word))
            return static_cast<Enum>(index);
    for (int index = 0; index <= static_cast<int>(last); ++index)
        known.push_back(name_of(static_cast<Enum>(index)));
    throw bad_input("'{}' is not {}{}", word, what, suggest(word, known));
}

Engine engine_named(std::string_view word) { return named(word, engines.back(), "an engine"); }

void validate(const Command& command) {
    const Operation& operation = command.operation;
    operation.validate();
    const auto off_chip = std::ranges::count_if(Operation::operands, [&](auto o) { return !(operation.*o).pinned(); });
    if (!is_dma(command.engine)) {
        if (off_chip > 0)
            throw bad_input("only DMA can reach HBM");
        if ((operation.kind == OpKind::gemm) != (command.engine == Engine::matrix))
            throw bad_input("the {} engine has no {}", name_of(command.engine), name_of(operation.kind));
        return;
    }
    const bool reads = command.engine == Engine::dma_read;
    if ((reads ? operation.out : operation.a).space != MemorySpace::tcm || !operation.a.addressed())
        throw bad_input("{} copies {} scratch", name_of(command.engine), reads ? "from HBM to" : "to HBM from");
    if (operation.a.shape() != operation.out.shape() || operation.a.dtype != operation.out.dtype)
        throw bad_input("both sides of a copy must have one shape and type");
}

class Reader {
public:
    Reader(const SourceFile& file, const Machine& machine) : file_(file), machine_(machine) {}

    Module read() {
        module_.files.push_back(file_.name);
        try {
            for_each_line(file_.contents, [this](Line& line, std::uint32_t number) {
                line_ = number;
                column_ = line.column();
                statement(line);
                if (!line.at_end())
                    throw line.expected("the end of the line");
                return true;
            });
            finish_kernel();
        } catch (const Error& error) {
            throw Error(Status::bad_input, error.diagnostics().front().message, {file_.name, line_});
        }
        if (module_.kernels.empty())
            throw bad_input(Place{file_.name}, "there is no kernel in this file");
        return std::move(module_);
    }

private:
    struct Jump {
        std::size_t block;
        std::string_view label;
        std::uint32_t line;
    };

    Kernel& kernel() {
        if (module_.kernels.empty())
            throw bad_input("expected .kernel first");
        return module_.kernels.back();
    }

    void statement(Line& line) {
        if (line.accept(target_directive)) {
            line.token();
        } else if (line.accept(".kernel")) {
            finish_kernel();
            module_.kernels.push_back({.name = std::string(line.word()), .threads = 1});
            (grid_ = {}).store_in(kernel());
        } else if (line.accept(".argument")) {
            argument(line);
        } else if (line.accept(".tiles")) {
            tiles(line);
        } else if (const std::string_view word = line.word(); line.accept(":")) {
            if (std::ranges::count(kernel().blocks, word, &Block::label) > 0)
                throw bad_input("the label '{}' is already taken", word);
            kernel().blocks.push_back({.label = std::string(word)});
        } else if (word == "next") {
            append(Next{});
            jumps_.push_back({kernel().blocks.size() - 1, line.word(), line_});
        } else {
            step(engine_named(word), line);
        }
    }

    void argument(Line& line) {
        std::vector<ArgumentSlot>& slots = kernel().arguments;
        const std::string_view name = line.word();
        const auto* kind = std::ranges::find(argument_kinds, line.word(), &ArgumentKind::name);
        if (kind == argument_kinds.end())
            throw bad_input("an argument is a buffer, f32, f64 or i32");
        if (std::ranges::count(slots, name, &ArgumentSlot::name) > 0)
            throw bad_input("there is already an argument '{}'", name);
        if (kind->type != ArgumentType::buffer && slots.size() >= std::numeric_limits<ScalarSet>::digits)
            throw bad_input("scalars must be among the first {} arguments", std::numeric_limits<ScalarSet>::digits);
        slots.push_back(next_slot(slots.empty() ? nullptr : &slots.back(), std::string(name), kind->type));
    }

    void tiles(Line& line) {
        const auto count = [&] { return line.integer(1, largest_extent); };
        if (!kernel().blocks.empty())
            throw bad_input(".tiles must come before the commands");
        grid_.batches = count();
        grid_.tiles = {count(), count()};
        line.expect("of");
        grid_.tile = {count(), count()};
        if (grid_.tiles[0] * grid_.tiles[1] > largest_offset / grid_.batches)
            throw bad_input("there are more than 2^56 tiles");
        grid_.store_in(kernel());
    }

    void append(const Step& step) {
        std::vector<Block>& blocks = kernel().blocks;
        if (blocks.empty() || ends_in_next(blocks.back()))
            blocks.emplace_back();
        module_.origins.push_back({.line = line_, .column = column_});
        blocks.back().instructions.push_back(to_instruction(step));
        blocks.back().instructions.back().origin = static_cast<OriginId>(module_.origins.size());
    }

    static bool ends_in_next(const Block& block) {
        return !block.instructions.empty() && block.instructions.back().flow == Flow::jump;
    }

    void finish_kernel() {
        if (module_.kernels.empty())
            return;
        std::vector<Block>& blocks = kernel().blocks;
        if (blocks.empty() || !ends_in_next(blocks.back()))
            throw bad_input("kernel '{}' must end with next", kernel().name);
        for (const Jump& jump : std::exchange(jumps_, {})) {
            const auto target = std::ranges::find(blocks, jump.label, &Block::label);
            if (target == blocks.end()) {
                line_ = jump.line;
                throw bad_input("there is no label '{}'", jump.label);
            }
            blocks[jump.block].instructions.back().operands =
                to_instruction(Next{static_cast<std::uint32_t>(target - blocks.begin())}).operands;
        }
    }

    void step(Engine engine, Line& line) {
        const std::string_view verb = line.word();
        if (verb == "wait")
            return append(Wait{engine, engine_named(line.word()), static_cast<int>(line.integer(0, largest_extent))});

        Command command{engine};
        Operation& operation = command.operation;
        if (!is_dma(engine)) {
            operation.kind = named(verb, OpKind::row_sum, "an operation");
            line.expect(".");
            operation.compute = parse_dtype(line.word());
            if (operation.compute != DType::f32 && operation.compute != DType::f64 && operation.compute != DType::i32)
                throw bad_input("engines compute in f32, f64 or i32");
            operation.accumulate = line.accept(".add");
        } else if (verb != "copy") {
            throw bad_input("a DMA engine can copy or wait, not '{}'", verb);
        }
        operands(line, operation);
        validate(command);
        append(command);
    }

    void operands(Line& line, Operation& operation) {
        operation.out = handle(line);
        line.expect(",");
        operation.a = handle(line);
        while (line.accept(",")) {
            Handle& operand = line.accept("scales_a")   ? operation.scales_a
                              : line.accept("scales_b") ? operation.scales_b
                                                        : operation.b;
            if (operand)
                throw bad_input("there is one operand too many");
            operand = handle(line);
        }
        while (line.accept("if")) {
            const ScalarSet guard = guard_of(handle(line));
            if (guard == 0)
                throw bad_input("only a scalar argument can follow 'if'");
            operation.guard |= guard;
        }
    }

    Handle handle(Line& line) {
        if (line.accept("#"))
            return Handle::constant(line.number());
        if (line.accept("tcm"))
            return matrix(line, {.space = MemorySpace::tcm});
        if (!line.accept("%"))
            throw line.expected("tcm, %argument or #number");
        const std::vector<ArgumentSlot>& slots = kernel().arguments;
        const std::string_view name = line.word();
        const auto slot = std::ranges::find(slots, name, &ArgumentSlot::name);
        if (slot == slots.end())
            throw bad_input("there is no argument '{}'", name);
        const auto index = static_cast<std::uint32_t>(slot - slots.begin());
        return slot->type == ArgumentType::buffer ? matrix(line, {.space = MemorySpace::hbm, .argument = index})
                                                  : Handle::scalar(index);
    }

    Handle matrix(Line& line, Handle handle) const {
        line.expect("+");
        handle.address = line.integer(0, (scratch_address_bit << 1) - 1);
        handle.bit = line.accept("+") ? line.integer(0, 7) : 0;
        line.expect(":");
        handle.dtype = parse_dtype(line.word());
        line.expect("[");
        for (Dimension& axis : handle.axes) {
            axis.extent = line.integer(0, largest_extent);
            line.expect("*");
            axis.stride = line.integer(0, largest_offset);
            if (handle.pinned())
                continue;
            axis.follows = line.accept("@m<")   ? Follows::tile_row
                           : line.accept("@n<") ? Follows::tile_column
                                                : Follows::nothing;
            axis.bound = axis.follows == Follows::nothing ? 0 : line.integer(-largest_offset, largest_offset);
        }
        line.expect("]");
        handle.batch_stride = !handle.pinned() && line.accept("*") ? line.integer(0, largest_offset) : 0;
        check_reach(handle);
        return handle;
    }

    void check_reach(const Handle& handle) const {
        const auto real = [](std::int64_t value) { return static_cast<double>(value); };
        double reach = real(grid_.batches - 1) * real(handle.batch_stride);
        for (const Dimension& axis : handle.axes) {
            const std::size_t side = axis.follows == Follows::tile_row ? 0 : 1;
            const std::int64_t moved =
                axis.follows == Follows::nothing ? 0 : (grid_.tiles[side] - 1) * grid_.tile[side];
            reach += real(moved + axis.extent - 1) * real(axis.stride);
        }
        if (reach > real(largest_offset))
            throw bad_input("an operand spans more than 2^56 elements");
        if (std::min(handle.rows(), handle.columns()) > 1 && handle.axes[handle.column_major() ? 0 : 1].stride != 1)
            throw bad_input("the smaller stride of a matrix must be 1");
        if (handle.bit != 0 && bits_of(handle.dtype) >= 8)
            throw bad_input("only types narrower than a byte can start inside one");
        const Scratch& scratch = machine_.scratch;
        const std::uint64_t end = scratch.base + scratch.bytes;
        if (handle.pinned() && (handle.address < scratch.base || handle.address + handle.bytes() > end ||
                                handle.rows() * handle.columns() > scratch.bytes * 2))
            throw bad_input("{}x{} at {:#x} does not lie in the scratch, {:#x} to {:#x}", handle.rows(),
                            handle.columns(), handle.address, scratch.base, end);
    }

    const SourceFile& file_;
    const Machine& machine_;
    Module module_;
    TileGrid grid_;
    std::vector<Jump> jumps_;
    std::uint32_t line_ = 0;
    std::uint32_t column_ = 0;
};

} // namespace

Module read_text(const SourceFile& file, const Machine& machine) { return Reader(file, machine).read(); }

std::optional<std::string> identify_target(const SourceFile& file) {
    std::optional<std::string> target;
    for_each_line(file.contents, [&](Line& line, std::uint32_t /*number*/) {
        if (line.accept(target_directive))
            target = line.token();
        return false;
    });
    return target;
}

} // namespace gemmery::pe
