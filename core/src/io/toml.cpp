#include <gemmery/core/toml.hpp>

#include <gemmery/core/files.hpp>

#include <toml++/toml.h>

#include <algorithm>
#include <sstream>

namespace gemmery {
namespace {

/// toml++ recurses once for each part of a dotted key, and sets no limit of its own.
constexpr std::ptrdiff_t most_dots_in_a_line = 200;
constexpr int deepest = 64;
constexpr std::size_t most_keys = 4096;

Place place_of(const std::string& file, const toml::source_region& source) {
    return {file, source.begin.line, source.begin.column};
}

Value convert(const toml::node& node, const std::string& file, const toml::source_region& source, int depth);

Value convert_table(const toml::table& table, const std::string& file, int depth) {
    if (table.size() > most_keys)
        throw bad_input(place_of(file, table.source()), "a table may hold at most {} keys", most_keys);
    std::vector<std::pair<const toml::key*, const toml::node*>> entries;
    entries.reserve(table.size());
    for (const auto& [key, node] : table)
        entries.emplace_back(&key, &node);
    std::ranges::sort(entries, [](auto a, auto b) { return a.first->source().begin < b.first->source().begin; });
    Value result = Value::table();
    for (const auto& [key, node] : entries)
        result.set(key->str(), convert(*node, file, key->source(), depth + 1));
    return result;
}

Value convert_array(const toml::array& array, const std::string& file, int depth) {
    Value result = Value::list();
    for (const toml::node& element : array)
        result.push(convert(element, file, element.source(), depth + 1));
    return result;
}

Value convert(const toml::node& node, const std::string& file, const toml::source_region& source, int depth) {
    if (depth > deepest)
        throw bad_input(place_of(file, source), "tables and lists may nest at most {} deep", deepest);
    Value value;
    switch (node.type()) {
    case toml::node_type::table: value = convert_table(*node.as_table(), file, depth); break;
    case toml::node_type::array: value = convert_array(*node.as_array(), file, depth); break;
    case toml::node_type::string: value = node.as_string()->get(); break;
    case toml::node_type::integer: value = node.as_integer()->get(); break;
    case toml::node_type::floating_point: value = node.as_floating_point()->get(); break;
    case toml::node_type::boolean: value = node.as_boolean()->get(); break;
    default: throw bad_input(place_of(file, source), "a date or time has no meaning here; put text in quotes");
    }
    value.set_place(place_of(file, source));
    return value;
}

void limit_nesting(const SourceFile& file) {
    std::uint32_t line = 1;
    for (auto first = file.contents.begin(); first != file.contents.end(); ++line) {
        const auto end = std::find(first + 1, file.contents.end(), '\n');
        if (end - first > most_dots_in_a_line && std::count(first, end, '.') > most_dots_in_a_line)
            throw bad_input(Place{file.name, line}, "a line may hold at most {} dots", most_dots_in_a_line);
        first = end;
    }
}

toml::table to_table(const Value& table);

/// Hands the TOML form of `value` to `add`.
template <typename Add> void emit(const Value& value, Add add);

toml::array to_array(const Value& list) {
    toml::array result;
    for (const Value& element : list.items())
        emit(element, [&](auto node) { result.push_back(std::move(node)); });
    return result;
}

toml::table to_table(const Value& table) {
    toml::table result;
    for (const Value& entry : table.items())
        emit(entry, [&](auto node) { result.insert(entry.key(), std::move(node)); });
    return result;
}

template <typename Add> void emit(const Value& value, Add add) {
    switch (value.kind()) {
    case Value::Kind::null: return;
    case Value::Kind::boolean: return add(value.boolean());
    case Value::Kind::integer: return add(value.integer());
    case Value::Kind::number: return add(value.number());
    case Value::Kind::text: return add(value.text());
    case Value::Kind::list: return add(to_array(value));
    case Value::Kind::table: return add(to_table(value));
    }
}

} // namespace

Value parse_toml(const SourceFile& file) {
    limit_nesting(file);
    try {
        const toml::table document = toml::parse(file.contents);
        return convert(document, file.name, document.source(), 0);
    } catch (const toml::parse_error& error) {
        throw bad_input(place_of(file.name, error.source()), "{}", error.description());
    }
}

Value read_toml(const std::string& path) { return parse_toml(read_file(path, longest_toml_file)); }

std::string to_toml(const Value& table) {
    std::ostringstream text;
    text << toml::toml_formatter(to_table(table), toml::format_flags::allow_unicode_strings) << '\n';
    return std::move(text).str();
}

} // namespace gemmery
