// The index, written and read.

#include "library/index.hpp"

#include <gemmery/core/files.hpp>
#include <gemmery/core/json.hpp>
#include <gemmery/core/library.hpp>
#include <gemmery/text.hpp>

#include <algorithm>
#include <cmath>
#include <filesystem>

namespace gemmery::library {
namespace {

constexpr std::string_view index_format = "gemmery library";
constexpr int index_version = 1;
constexpr std::array<std::string_view, 7> argument_types{"buffer", "u32", "i32", "u64", "f32", "f64", "bytes"};

std::string one_line(const Value& value) {
    std::string text = to_json(value, -1);
    text.pop_back();
    return text;
}

void append_item(std::string& list, std::string_view item) { list.append(list.empty() ? "" : ",\n").append(item); }

Value describe(std::span<const LaunchRecipe::Argument> arguments) {
    Value list = Value::list();
    for (const auto& [slot, source, formula] : arguments)
        list.push(Value::table({{"name", slot.name},
                                {"type", argument_types[static_cast<std::size_t>(slot.type)]},
                                {"offset", slot.offset},
                                {"size", slot.size},
                                {source.empty() ? "formula" : "source", source.empty() ? formula.text() : source}}));
    return list;
}

std::string signature_of(std::span<const LaunchRecipe::Argument> arguments) {
    std::string text;
    for (const auto& [slot, source, formula] : arguments)
        text += fmt::format("{} {} {} {} {} {};", slot.name, static_cast<int>(slot.type), slot.offset, slot.size,
                            source, formula.text());
    return text;
}

std::vector<LaunchRecipe::Argument> read_arguments(const Value& list) {
    std::vector<LaunchRecipe::Argument> arguments;
    for (const Value& entry : list.items()) {
        const auto type = std::ranges::find(argument_types, entry["type"].text()) - argument_types.begin();
        if (type == std::ssize(argument_types))
            throw bad_input(entry.place(), "'{}' is not a type of argument", entry["type"].text());
        const Value* source = entry.find("source");
        arguments.push_back({{entry["name"].text(), static_cast<ArgumentType>(type),
                              static_cast<std::uint32_t>(entry["offset"].count()),
                              static_cast<std::uint32_t>(entry["size"].integer(0, 4096))},
                             source != nullptr ? source->text() : "",
                             source != nullptr ? Formula() : Formula::parse(entry["formula"].text())});
    }
    return arguments;
}

const Value& item(const Value& list, std::int64_t index) {
    if (index >= std::ssize(list.items()))
        throw bad_input(list.place(), "the index is damaged: {} has no item {}", list.key(), index);
    return list.items()[index];
}

LaunchRecipe read_recipe(const Value& solution, const Value& argument_lists) {
    LaunchRecipe recipe;
    for (const Value& entry : solution["steps"].items()) {
        LaunchRecipe::Step& step = recipe.steps.emplace_back();
        step.kernel = entry["kernel"].text();
        for (int axis = 0; axis < 3; ++axis) {
            step.grid[axis] = Formula::parse(item(entry["grid"], axis).text());
            step.block[axis] = item(entry["block"], axis).count(1);
        }
        step.arguments = read_arguments(item(argument_lists, entry["arguments"].count()));
    }
    for (const Value& entry : solution["workspaces"].items())
        recipe.workspaces.push_back(
            {entry["name"].text(), parse_dtype(entry["dtype"].text()), Formula::parse(entry["elements"].text())});
    for (const Value& entry : solution["limits"].items())
        recipe.limits.push_back(
            {Formula::parse(entry["value"].text()), entry["most"].integer(), entry["reason"].text()});
    return recipe;
}

/// Sizes are compared by their ratios.
using Point = std::array<double, 4>;

Point point_of(const GemmSize& size) {
    const auto scale = [](std::int64_t extent) { return std::log2(static_cast<double>(extent) + 1); };
    return {scale(size.m), scale(size.n), scale(size.k), scale(size.batch)};
}

double distance(const Point& a, const Point& b) {
    double sum = 0;
    for (std::size_t axis = 0; axis < a.size(); ++axis)
        sum += (a[axis] - b[axis]) * (a[axis] - b[axis]);
    return sum;
}

struct Stocked {
    std::string parameters;
    std::shared_ptr<const LaunchRecipe> recipe;
    std::vector<Point> points;

    /// Infinite for a solution that is the choice for no size.
    double distance_to(const Point& point) const {
        double least = std::numeric_limits<double>::infinity();
        for (const Point& own : points)
            least = std::min(least, distance(own, point));
        return least;
    }
};

Stocked read_solution(const Value& solution, const Value& argument_lists) {
    Stocked stocked{solution["parameters"].text(),
                    std::make_shared<const LaunchRecipe>(read_recipe(solution, argument_lists))};
    for (const Value& size : solution["sizes"].items())
        stocked.points.push_back(
            point_of({item(size, 0).count(), item(size, 1).count(), item(size, 2).count(), item(size, 3).count()}));
    return stocked;
}

} // namespace

std::string kind_of(const GemmProblem& problem, const Program& program, bool fnuz_fp8) {
    const auto name = [&](DType type) {
        const std::string_view text = name_of(type);
        return fnuz_fp8 ? text.substr(0, text.find("_fnuz")) : text;
    };
    std::string flags = fmt::format("--transA {} --transB {} --a_type {} --b_type {} --c_type {} --d_type {}",
                                    "NT"[problem.transpose_a], "NT"[problem.transpose_b], name(problem.a.type),
                                    name(problem.b.type), name(problem.c.type), name(problem.d.type));
    if (is_integer(problem.a.type) && !is_integer(problem.compute_type()))
        flags += " --compute_type f32";
    if (problem.bias)
        flags += fmt::format(" --bias_vector --bias_type {}",
                             name(std::ranges::find(program.tensors, "bias", &Tensor::name)->dtype));
    if (problem.activation != Activation::none)
        flags += fmt::format(" --activation_type {}", std::array{"none", "relu", "gelu", "swish",
                                                                 "clamp"}[static_cast<int>(problem.activation)]);
    for (const auto& [flag, scaling] : {std::pair("--scaleA", problem.scale_a), {"--scaleB", problem.scale_b}})
        if (scaling != Scaling::none)
            flags += fmt::format(" {} {}", flag, static_cast<int>(scaling));
    for (const auto& [flag, on] : {std::pair(" --scaleC", problem.scale_c),
                                   {" --scaleD", problem.scale_d},
                                   {" --scaleAlpha_vector", problem.alpha_vector}})
        flags += on ? flag : "";
    return flags;
}

std::string signature_of(const LaunchRecipe& recipe) {
    std::string text;
    for (const auto& [kernel, grid, block, arguments] : recipe.steps)
        text += fmt::format("{} {} {} {} {} {} {}\n", grid[0].text(), grid[1].text(), grid[2].text(), block[0],
                            block[1], block[2], signature_of(arguments));
    for (const auto& [name, dtype, elements] : recipe.workspaces)
        text += fmt::format("{} {} {}\n", name, name_of(dtype), elements.text());
    for (const auto& [value, most, reason] : recipe.limits)
        text += fmt::format("{} {}\n", value.text(), most);
    return text;
}

std::optional<std::vector<Launch>> try_resolve(const LaunchRecipe& recipe, const Program& program) {
    try {
        return resolve(recipe, program);
    } catch (const Error&) {
        return std::nullopt;
    }
}

std::string IndexWriter::text_of(const Solution& solution) {
    Value steps = Value::list();
    for (const auto& [kernel, grid, block, arguments] : solution.recipe.steps) {
        const auto [list, is_new] = argument_lists_.try_emplace(signature_of(arguments), argument_lists_.size());
        if (is_new)
            append_item(argument_text_, one_line(describe(arguments)));
        steps.push(Value::table({{"kernel", kernel},
                                 {"grid", Value::list(std::array{grid[0].text(), grid[1].text(), grid[2].text()})},
                                 {"block", Value::list(block)},
                                 {"arguments", list->second}}));
    }
    Value workspaces = Value::list();
    for (const auto& [name, dtype, elements] : solution.recipe.workspaces)
        workspaces.push(Value::table({{"name", name}, {"dtype", name_of(dtype)}, {"elements", elements.text()}}));
    Value limits = Value::list();
    for (const auto& [value, most, reason] : solution.recipe.limits)
        limits.push(Value::table({{"value", value.text()}, {"most", most}, {"reason", reason}}));
    Value sizes = Value::list();
    for (const auto& [m, n, k, batch] : solution.sizes)
        sizes.push(Value::list(std::array{m, n, k, batch}));
    Value entry = Value::table({{"gemm", solution.kind}, {"parameters", solution.parameters}});
    entry.set("sizes", std::move(sizes)).set("steps", std::move(steps));
    entry.set("workspaces", std::move(workspaces)).set("limits", std::move(limits));
    return one_line(entry);
}

void IndexWriter::add_target(const Target& target, const std::string& id, const std::string& file,
                             std::span<const Solution> solutions) {
    std::string lines;
    for (const Solution& solution : solutions)
        append_item(lines, text_of(solution));
    append_item(target_text_, fmt::format("{{\"target\": {}, \"file\": {}, \"fnuz_fp8\": {}, \"solutions\": [\n{}\n]}}",
                                          one_line(id), one_line(file), target.capabilities().fnuz_fp8, lines));
}

std::string IndexWriter::finish() const {
    return fmt::format(
        "{{\"format\": \"{}\", \"version\": {},\n\"targets\": [\n{}\n],\n\"argument_lists\": [\n{}\n]}}\n",
        index_format, index_version, target_text_, argument_text_);
}

} // namespace gemmery::library

namespace gemmery {

struct Library::Shelf {
    std::string target;
    std::string code_object;
    bool fnuz_fp8 = false;
    std::map<std::string, std::vector<library::Stocked>> by_kind;
};

Library::Library(const std::string& directory) {
    const std::filesystem::path root(directory);
    const Value index = parse_json(read_file(root / library::index_name));
    const Value* format = index.kind() == Value::Kind::table ? index.find("format") : nullptr;
    if (format == nullptr || format->text() != library::index_format)
        throw bad_input(index.place(), "this is not the index of a Gemmery library");
    if (const std::int64_t version = index["version"].integer(); version != library::index_version)
        throw bad_input(index.place(), "the index has version {}, and this Gemmery reads {}; build the library again",
                        version, library::index_version);

    std::vector<Shelf> shelves;
    for (const Value& target : index["targets"].items()) {
        const std::filesystem::path file = std::filesystem::path(target["file"].text()).filename();
        Shelf& shelf = shelves.emplace_back(Shelf{target["target"].text(), root / file, target["fnuz_fp8"].boolean()});
        for (const Value& solution : target["solutions"].items())
            shelf.by_kind[solution["gemm"].text()].push_back(library::read_solution(solution, index["argument_lists"]));
    }
    shelves_ = std::make_shared<const std::vector<Shelf>>(std::move(shelves));
}

std::vector<std::string> Library::targets() const {
    std::vector<std::string> ids;
    for (const Shelf& shelf : *shelves_)
        ids.push_back(shelf.target);
    return ids;
}

std::optional<Library::Match> Library::find(std::string_view target, const GemmProblem& problem) const {
    // Code built without features runs with any, such as those that a device reports.
    const auto shelf_of = [&](std::string_view id) {
        return std::ranges::find_if(*shelves_,
                                    [&](const Shelf& shelf) { return equal_ignoring_case(shelf.target, id); });
    };
    auto shelf = shelf_of(target);
    shelf = shelf != shelves_->end() ? shelf : shelf_of(target.substr(0, target.find(':')));
    if (shelf == shelves_->end())
        return std::nullopt;
    Program program = make_program(problem, shelf->fnuz_fp8);
    const auto kind = shelf->by_kind.find(library::kind_of(problem, program, shelf->fnuz_fp8));
    if (kind == shelf->by_kind.end())
        return std::nullopt;

    const library::Point point = library::point_of(library::GemmSize::of(problem));
    std::vector<std::pair<double, const library::Stocked*>> nearest;
    for (const library::Stocked& solution : kind->second)
        nearest.emplace_back(solution.distance_to(point), &solution);
    std::ranges::make_heap(nearest, std::greater{});
    for (; !nearest.empty(); nearest.pop_back()) {
        std::ranges::pop_heap(nearest, std::greater{});
        const auto [distance, solution] = nearest.back();
        if (std::optional<std::vector<Launch>> launches = library::try_resolve(*solution->recipe, program))
            return Match{shelf->code_object, solution->parameters, distance == 0,
                         std::move(program), solution->recipe,     std::move(*launches)};
    }
    return std::nullopt;
}

} // namespace gemmery
