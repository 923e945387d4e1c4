#include <gemmery/core/c_header.hpp>
#include <gemmery/text.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <set>

namespace gemmery {
namespace {

constexpr std::string_view signature = "/* Made by Gemmery";

bool is_letter_or_digit(unsigned char c) { return c < 128 && std::isalnum(c) != 0; }

std::string identifier(std::string_view name) {
    // The words of C and C++ that a tensor or a size might well be named.
    constexpr std::string_view keywords =
        " and asm auto bool break case catch char class const continue default delete do double else enum explicit "
        "export extern false float for friend goto if inline int linux long mutable namespace new not operator or "
        "private protected public register requires restrict return short signed sizeof static struct switch template "
        "this throw true try typedef typename union unix unsigned using virtual void volatile while xor I NULL ";
    std::string result(name);
    std::ranges::replace_if(result, std::not_fn(is_letter_or_digit), '_');
    if (result.empty() || std::isalpha(result[0]) == 0)
        result.insert(result.begin(), 'x');
    return keywords.find(" " + result + " ") != std::string_view::npos ? result + "_" : result;
}

std::string string_literal(std::string_view text) {
    std::string literal = "\"";
    for (const unsigned char c : text)
        literal += c >= ' ' && c < 127 && c != '"' && c != '\\' && c != '?' ? std::string(1, static_cast<char>(c))
                                                                            : fmt::format("\\{:03o}", c);
    return literal + '"';
}

/// Gives names of users distinct identifiers.
class Scope {
public:
    const std::string& operator[](const std::string& name) {
        const auto [entry, added] = identifiers_.try_emplace(name, identifier(name));
        while (added && !taken_.insert(entry->second).second)
            entry->second += "_";
        return entry->second;
    }

private:
    std::map<std::string, std::string> identifiers_;
    std::set<std::string> taken_;
};

std::string_view c_type(ArgumentType type) {
    constexpr std::array names{"void *", "uint32_t ", "int32_t ", "uint64_t ", "float ", "double "};
    if (type == ArgumentType::bytes)
        throw bad_input("a C header cannot describe an argument that is a struct");
    return names.at(static_cast<std::size_t>(type));
}

class HeaderWriter {
public:
    HeaderWriter(std::string_view prefix, const Program& program, const LaunchRecipe& recipe)
        : prefix_(identifier(prefix)), program_(program), recipe_(recipe) {}

    std::string write(std::string_view target, std::string_view image) && {
        line(R"({2} for {1}. It needs only C99.

   Load {0}_code_object, as with hipModuleLoadData. Then, if {0}_check accepts the sizes, make each
   launch in turn on one stream: look up its kernel, and pass its argument struct whole, as with
   HIP_LAUNCH_PARAM_BUFFER_POINTER. Skip a launch whose grid holds a 0. */
#ifndef {0}_included
#define {0}_included

#include <stddef.h>
#include <stdint.h>
#include <string.h>

static inline int64_t {0}_min(int64_t a, int64_t b) {{ return a < b ? a : b; }}
static inline int64_t {0}_max(int64_t a, int64_t b) {{ return a > b ? a : b; }}
static inline int64_t {0}_ceil_div(int64_t a, int64_t b) {{ return a / b + (a % b > 0); }})",
             prefix_, identifier(target), signature);
        write_sizes();
        write_operands();
        write_check();
        write_workspaces();
        line("\nenum {{ {}_launch_count = {} }};", prefix_, recipe_.steps.size());
        for (std::size_t index = 0; index < recipe_.steps.size(); ++index)
            write_launch(recipe_.steps[index], fmt::format("{}_launch{}", prefix_, index));
        write_image(image);
        line("\n#endif");
        return std::move(text_);
    }

private:
    template <typename... Args> void line(fmt::format_string<Args...> format, Args&&... args) {
        fmt::format_to(std::back_inserter(text_), format, std::forward<Args>(args)...);
        text_ += '\n';
    }

    std::string expression(const Formula& formula) {
        using enum Formula::Kind;
        if (formula.kind() == constant)
            return fmt::format("INT64_C({})", formula.leaf().value);
        if (formula.kind() == variable)
            return "sizes->" + sizes_[formula.leaf().name];
        const std::string a = expression(formula.operands()[0]);
        const std::string b = expression(formula.operands()[1]);
        switch (formula.kind()) {
        case add: return fmt::format("({} + {})", a, b);
        case sub: return fmt::format("({} - {})", a, b);
        case mul: return fmt::format("({} * {})", a, b);
        case div: return fmt::format("({} / {})", a, b);
        default:
            return fmt::format("{}_{}({}, {})", prefix_,
                               formula.kind() == min   ? "min"
                               : formula.kind() == max ? "max"
                                                       : "ceil_div",
                               a, b);
        }
    }

    void write_sizes() {
        const Sizes sizes = sizes_of(program_);
        line("\n/* Extents, and strides in elements. The kernels are right for any that {}_check accepts. */", prefix_);
        line("typedef struct {{");
        std::vector<std::int64_t> values;
        for (const auto& [name, value] : sizes) {
            line("    int64_t {};", sizes_[name]);
            values.push_back(value);
        }
        if (sizes.empty()) {
            line("    int64_t unused;");
            values.push_back(0);
        }
        line("}} {}_sizes;\n\n/* Those that the kernels were chosen for. */", prefix_);
        line("static inline {0}_sizes {0}_planned_sizes(void) {{\n    const {0}_sizes sizes = {{{1}}};\n    return "
             "sizes;\n}}",
             prefix_, fmt::join(values, ", "));
    }

    void write_operands() {
        line("\n/* Device pointers and scalars. The caller owns every buffer, workspaces too. */\ntypedef struct {{");
        std::set<std::string> seen;
        for (const LaunchRecipe::Step& step : recipe_.steps)
            for (const auto& [slot, source, formula] : step.arguments)
                if (!source.empty() && seen.insert(source).second)
                    line("    {}{}{};", is_input(source) ? "const " : "", c_type(slot.type), operands_[source]);
        line("}} {}_operands;", prefix_);
    }

    bool is_input(const std::string& name) const {
        const auto tensor = std::ranges::find(program_.tensors, name, &Tensor::name);
        return tensor != program_.tensors.end() && tensor->kind == Tensor::Kind::input;
    }

    void write_check() {
        line("\n/* NULL if the kernels can take these sizes, and otherwise the reason. */");
        line("static inline const char *{0}_check(const {0}_sizes *sizes) {{\n    (void)sizes;", prefix_);
        std::set<std::string> tests;
        const auto refuse = [&](const std::string& test, const std::string& reason) {
            if (tests.insert(test).second)
                line("    if ({}) return {};", test, string_literal(reason));
        };
        for (const auto& [name, value] : sizes_of(program_))
            refuse(fmt::format("sizes->{} < 0", sizes_[name]), name + " is negative");
        const auto at_most = [&](const Formula& value, std::int64_t most, const std::string& reason) {
            if (value.kind() != Formula::Kind::constant)
                refuse(fmt::format("{} > {}", expression(value), expression(most)), reason);
        };
        // A header has its program built in, so its user cannot pass another.
        const std::string another_program = same_program(program_).reason;
        for (const LaunchRecipe::Limit& limit : recipe_.limits)
            if (limit.reason != another_program)
                at_most(limit.value, limit.most, limit.reason);
        for (const LaunchRecipe::Step& step : recipe_.steps) {
            for (const auto& [slot, source, formula] : step.arguments)
                if (source.empty() && slot.size == 4)
                    at_most(formula, slot.type == ArgumentType::i32 ? INT32_MAX : UINT32_MAX,
                            slot.name + " does not fit in 32 bits");
            for (const Formula& extent : step.grid)
                at_most(extent, UINT32_MAX, "the grid does not fit in 32 bits");
        }
        line("    return NULL;\n}}");
    }

    void write_workspaces() {
        for (const LaunchRecipe::Workspace& workspace : recipe_.workspaces)
            line("\nstatic inline size_t {0}_{1}_bytes(const {0}_sizes *sizes) {{\n    (void)sizes;\n    return "
                 "(size_t){2} * {3};\n}}",
                 prefix_, operands_[workspace.name], expression(workspace.elements),
                 (bits_of(workspace.dtype) + 7) / 8);
    }

    void write_launch(LaunchRecipe::Step step, const std::string& name) {
        std::ranges::sort(step.arguments, {}, [](const auto& argument) { return argument.slot.offset; });
        Scope fields;
        line("\nstatic const char {}_kernel[] = {};", name, string_literal(step.kernel));
        line("static const uint32_t {}_block[3] = {{{}}};\n\ntypedef struct {{", name, fmt::join(step.block, ", "));
        std::uint32_t end = 0;
        for (const auto& [slot, source, formula] : step.arguments) {
            if (slot.offset > end)
                line("    char {}[{}];", fields[fmt::format("padding {}", end)], slot.offset - end);
            line("    {}{}{};", is_input(source) ? "const " : "", c_type(slot.type), fields[slot.name]);
            end = slot.offset + slot.size;
        }
        line("}} {}_arguments;", name);

        line("\n/* In workgroups. */\nstatic inline void {}_grid(const {}_sizes *sizes, uint32_t grid[3]) {{\n    "
             "(void)sizes;",
             name, prefix_);
        for (std::size_t axis = 0; axis < step.grid.size(); ++axis)
            line("    grid[{}] = (uint32_t){};", axis, expression(step.grid[axis]));
        line("}}\n\nstatic inline {0}_arguments {0}_pack(const {1}_sizes *sizes, const {1}_operands *operands) {{",
             name, prefix_);
        line("    {}_arguments arguments;\n    memset(&arguments, 0, sizeof arguments);\n    (void)sizes;", name);
        for (const auto& [slot, source, formula] : step.arguments) {
            const std::string_view type = c_type(slot.type);
            line("    arguments.{} = {};", fields[slot.name],
                 source.empty() ? fmt::format("({}){}", type.substr(0, type.size() - 1), expression(formula))
                                : "operands->" + operands_[source]);
        }
        line("    return arguments;\n}}");
    }

    void write_image(std::string_view image) {
        constexpr std::size_t per_line = 24;
        line("\n#if defined(__GNUC__)\n__attribute__((aligned(8), unused))\n#endif");
        line("static const unsigned char {}_code_object[{}] = {{", prefix_, image.size());
        const std::span bytes(reinterpret_cast<const unsigned char*>(image.data()), image.size());
        for (std::size_t at = 0; at < bytes.size(); at += per_line)
            line("    {},", fmt::join(bytes.subspan(at, std::min(per_line, bytes.size() - at)), ","));
        line("}};");
    }

    std::string prefix_;
    const Program& program_;
    const LaunchRecipe& recipe_;
    Scope sizes_;
    Scope operands_;
    std::string text_;
};

} // namespace

std::string c_header(std::string_view prefix, std::string_view target, const Program& program,
                     const LaunchRecipe& recipe, std::string_view image) {
    return HeaderWriter(prefix, program, recipe).write(target, image);
}

bool is_our_header(const SourceFile& file) {
    constexpr std::size_t byte_order_mark_size = 3;
    return file.contents.find(signature) <= byte_order_mark_size;
}

} // namespace gemmery
