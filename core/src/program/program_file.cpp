#include <gemmery/core/program_file.hpp>

#include <gemmery/builder.hpp>
#include <gemmery/core/toml.hpp>
#include <gemmery/text.hpp>

#include <algorithm>
#include <functional>
#include <map>

namespace gemmery {
namespace {

DType read_dtype(const Value& name) {
    const std::string& text = name.text();
    try {
        return parse_dtype(text);
    } catch (const Error& error) {
        throw bad_input(name.place(), "{}", error.what());
    }
}

Tensor read_tensor(const Value& entry) {
    entry.expect_keys({"shape", "dtype"});
    Shape shape;
    for (const Value& extent : entry["shape"].items())
        shape.push_back(extent.count(1));
    return packed_tensor(entry.key(), shape, read_dtype(entry["dtype"]), entry.place());
}

OpKind read_kind(const Value& name) {
    std::vector<std::string_view> names;
    for (int kind = 0; kind <= static_cast<int>(OpKind::softmax); ++kind)
        if (equal_ignoring_case(name.text(), names.emplace_back(name_of(static_cast<OpKind>(kind)))))
            return static_cast<OpKind>(kind);
    throw bad_input(name.place(), "'{}' is not an operation{}", name.text(), suggest(name.text(), names));
}

bool read_switch(const Value& entry, std::string_view key) {
    const Value* value = entry.find(key);
    return value != nullptr && value->boolean();
}

std::span<const Value> entries(const Value& table) {
    if (table.kind() != Value::Kind::table)
        throw bad_input(table.place(), "'{0}' must be a table; write [{0}] above its entries", table.key());
    return table.items();
}

/// Nothing refers to a program by its name, so any text will do. Its kernels are named after it.
std::string as_symbol(std::string name) {
    std::ranges::replace_if(name, std::not_fn(is_name_character), '_');
    return !name.empty() && name.front() >= '0' && name.front() <= '9' ? '_' + name : name;
}

class ProgramReader {
public:
    explicit ProgramReader(const Value& document)
        : builder_(as_symbol(document["name"].text()), document["name"].place()) {
        for (const Value& entry : entries(document["inputs"]))
            written_[entry.key()] = builder_.input(read_tensor(entry));
        for (const Value& entry : entries(document["outputs"]))
            unwritten_.emplace(entry.key(), read_tensor(entry));
    }

    void read(const Value& entry) {
        const OpKind kind = read_kind(entry["op"]);
        const Place& place = entry["op"].place();
        const Value& out = entry["out"];
        const auto output = unwritten_.extract(out.text());
        const TensorId result = kind == OpKind::cast ? cast(entry, output ? &output.mapped() : nullptr, place)
                                                     : compute(entry, kind, place);
        written_[out.text()] =
            output ? builder_.output(result, output.mapped()) : builder_.name(result, out.text(), out.place());
    }

    Program finish() && {
        if (!unwritten_.empty()) {
            const Tensor& output = unwritten_.begin()->second;
            throw bad_input(output.place, "no operation writes the output '{}'", output.name);
        }
        return std::move(builder_).build();
    }

private:
    TensorId compute(const Value& entry, OpKind kind, const Place& place) {
        if (kind == OpKind::gemm) {
            entry.expect_keys({"op", "a", "b", "out", "transpose_a", "transpose_b"});
            const TensorId a = tensor(entry["a"], kind);
            const Transposes transposes{read_switch(entry, "transpose_a"), read_switch(entry, "transpose_b")};
            return builder_.gemm(a, tensor(entry["b"], kind), transposes, place);
        }
        if (!is_binary(kind)) {
            entry.expect_keys({"op", "a", "out"});
            return builder_.unary(kind, tensor(entry["a"], kind), place);
        }
        entry.expect_keys({"op", "a", "b", "out"});
        const TensorId a = tensor(entry["a"], kind);
        const Value& b = entry["b"];
        return b.kind() == Value::Kind::text ? builder_.binary(kind, a, tensor(b, kind), place)
                                             : builder_.binary(kind, a, b.number(), place);
    }

    TensorId cast(const Value& entry, const Tensor* output, const Place& place) {
        entry.expect_keys({"op", "a", "out", "dtype"});
        const Value* type = entry.find("dtype");
        if (type == nullptr && output == nullptr)
            throw bad_input(place, "cast: give a 'dtype', or make '{}' an output", entry["out"].text());
        return builder_.cast(tensor(entry["a"], OpKind::cast), type != nullptr ? read_dtype(*type) : output->dtype,
                             place);
    }

    TensorId tensor(const Value& name, OpKind kind) const {
        if (const auto found = written_.find(name.text()); found != written_.end())
            return found->second;
        std::vector<std::string_view> known;
        for (const auto& [each, id] : written_)
            known.push_back(each);
        throw bad_input(name.place(), "{}: '{}' is neither an input nor an earlier result{}", name_of(kind),
                        name.text(), suggest(name.text(), known));
    }

    ProgramBuilder builder_;
    std::map<std::string, TensorId> written_;
    std::map<std::string, Tensor> unwritten_;
};

Program to_program(const Value& document) {
    document.expect_keys({"name", "inputs", "outputs", "ops"});
    ProgramReader reader(document);
    const Value& ops = document["ops"];
    if (ops.kind() != Value::Kind::list)
        throw bad_input(ops.place(), "'ops' must be a list; write [[ops]] above each operation");
    for (const Value& entry : ops.items())
        reader.read(entry);
    return std::move(reader).finish();
}

} // namespace

Program read_program(const std::string& path) { return to_program(read_toml(path)); }
Program parse_program(const SourceFile& file) { return to_program(parse_toml(file)); }

} // namespace gemmery
