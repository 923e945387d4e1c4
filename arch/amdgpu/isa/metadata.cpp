#include "metadata.hpp"

#include "target_id.hpp"

#include <llvm/ADT/SmallString.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/BinaryFormat/MsgPackReader.h>
#include <llvm/BinaryFormat/MsgPackWriter.h>
#include <llvm/Support/YAMLParser.h>

namespace gemmery::amdgpu {
namespace {

constexpr std::uint32_t most_threads = 1024;

// Keys are written in sorted order throughout, as the assembler would have them.

Value argument_metadata(const ArgumentSlot& slot) {
    const bool is_buffer = slot.type == ArgumentType::buffer;
    Value argument = Value::table();
    if (is_buffer)
        argument.set(".address_space", "global");
    if (!slot.name.empty())
        argument.set(".name", slot.name);
    argument.set(".offset", slot.offset).set(".size", slot.size);
    argument.set(".value_kind", is_buffer ? "global_buffer" : "by_value");
    return argument;
}

/// LLVM takes a scalar such as N or 12 for a boolean or a number, even in quotes, unless it has a tag.
std::string yaml_text(llvm::StringRef text) {
    const bool word = !text.empty() && llvm::isAlpha(text.front()) && !llvm::yaml::parseBool(text) &&
                      !text.equals_insensitive("nan") && !text.starts_with_insensitive("inf") &&
                      llvm::all_of(text, [](char c) { return llvm::isAlnum(c) || c == '_' || c == '.' || c == '-'; });
    return word ? text.str() : fmt::format("!str \"{}\"", llvm::yaml::escape(text));
}

bool holds_tables(const Value& value) {
    return value.kind() == Value::Kind::list && !value.items().empty() && value.items()[0].kind() == Value::Kind::table;
}

std::string yaml_flow(const Value& value) {
    if (value.kind() == Value::Kind::integer)
        return std::to_string(value.integer());
    if (value.kind() == Value::Kind::text)
        return yaml_text(value.text());
    const bool is_table = value.kind() == Value::Kind::table;
    std::string items;
    for (const Value& item : value.items())
        items += (items.empty() ? "" : ", ") + (is_table ? item.key() + ": " : "") + yaml_flow(item);
    return is_table ? "{ " + items + " }" : "[" + items + "]";
}

/// A table goes on one line unless it holds more tables.
void write_yaml(const Value& table, std::string_view first_indent, const std::string& indent, std::string& text) {
    if (std::ranges::none_of(table.items(), [](const Value& item) { return item.kind() == Value::Kind::list; })) {
        text += fmt::format("{}{}\n", first_indent, yaml_flow(table));
        return;
    }
    for (const Value& entry : table.items()) {
        text += fmt::format("{}{}:", &entry == table.items().data() ? first_indent : indent, entry.key());
        text += holds_tables(entry) ? "\n" : " " + yaml_flow(entry) + "\n";
        if (holds_tables(entry))
            for (const Value& item : entry.items())
                write_yaml(item, indent + "  - ", indent + "    ", text);
    }
}

void write_message_pack(const Value& value, llvm::msgpack::Writer& writer) {
    if (value.kind() == Value::Kind::integer)
        return writer.write(static_cast<std::uint64_t>(value.integer()));
    if (value.kind() == Value::Kind::text)
        return writer.write(llvm::StringRef(value.text()));
    const bool is_table = value.kind() == Value::Kind::table;
    if (is_table)
        writer.writeMapSize(value.items().size());
    else
        writer.writeArraySize(value.items().size());
    for (const Value& item : value.items()) {
        if (is_table)
            writer.write(llvm::StringRef(item.key()));
        write_message_pack(item, writer);
    }
}

/// Walks through MessagePack without building a tree. LLVM's own tree crashes on a damaged note.
class Cursor {
public:
    explicit Cursor(std::string_view bytes) : reader_(bytes) {}

    bool failed() const { return failed_; }

    /// `visit` gets each key of a map, and must take or skip its value.
    template <typename Visit> void each_entry(Visit visit) {
        for (std::size_t left = length(Type::Map); left > 0 && !failed_; --left)
            visit(text());
    }
    template <typename Visit> void each_item(Visit visit) {
        for (std::size_t left = length(Type::Array); left > 0 && !failed_; --left)
            visit();
    }

    /// `text` and `number` return "" or 0 for a value of another type: the assembler turns the name N into a boolean.
    std::string_view text() {
        const llvm::msgpack::Object value = skip();
        return value.Kind == Type::String ? value.Raw : "";
    }
    std::uint32_t number() {
        const llvm::msgpack::Object value = skip();
        return value.Kind == Type::UInt ? static_cast<std::uint32_t>(std::min<std::uint64_t>(value.UInt, UINT32_MAX))
                                        : 0;
    }

    llvm::msgpack::Object skip() {
        const llvm::msgpack::Object first = next();
        for (std::size_t left = children(first); left > 0 && !failed_; --left)
            left += children(next());
        return first;
    }

private:
    using Type = llvm::msgpack::Type;

    static std::size_t children(const llvm::msgpack::Object& value) {
        return value.Kind == Type::Map ? 2 * value.Length : value.Kind == Type::Array ? value.Length : 0;
    }

    llvm::msgpack::Object next() {
        llvm::msgpack::Object value;
        failed_ |= !llvm::expectedToOptional(reader_.read(value)).value_or(false);
        return failed_ ? llvm::msgpack::Object() : value;
    }

    std::size_t length(Type kind) {
        const llvm::msgpack::Object value = next();
        failed_ |= value.Kind != kind;
        return failed_ ? 0 : value.Length;
    }

    llvm::msgpack::Reader reader_;
    bool failed_ = false;
};

ArgumentMetadata read_argument(Cursor& cursor) {
    ArgumentMetadata argument;
    cursor.each_entry([&](std::string_view key) {
        if (key == ".name" || key == ".value_kind")
            (key == ".name" ? argument.name : argument.value_kind) = cursor.text();
        else if (key == ".offset" || key == ".size")
            (key == ".offset" ? argument.offset : argument.size) = cursor.number();
        else if (key == ".pointee_align")
            argument.pointee_align = cursor.number();
        else
            cursor.skip();
    });
    return argument;
}

void read_kernel(Cursor& cursor, const std::unordered_map<std::string, LoadedKernel*>& by_symbol) {
    std::string symbol;
    std::uint32_t max_threads = 0;
    std::vector<ArgumentMetadata> arguments;
    std::array<std::uint32_t, 3> cluster{};
    cursor.each_entry([&](std::string_view key) {
        if (key == ".symbol")
            symbol = cursor.text();
        else if (key == ".max_flat_workgroup_size")
            max_threads = cursor.number();
        else if (key == ".cluster_dims")
            cursor.each_item([&, axis = 0U]() mutable { cluster[axis++ % 3] = cursor.number(); });
        else if (key == ".args")
            cursor.each_item([&] { arguments.push_back(read_argument(cursor)); });
        else
            cursor.skip();
    });
    if (const auto found = by_symbol.find(symbol); found != by_symbol.end()) {
        found->second->max_threads = max_threads;
        found->second->cluster = cluster;
        found->second->arguments = std::move(arguments);
    }
}

} // namespace

Value kernel_metadata(const Kernel& kernel, const ResourceUsage& used, const CodeObjectFormat& format) {
    Value arguments = Value::list();
    for (const ArgumentSlot& slot : kernel.arguments)
        arguments.push(argument_metadata(slot));
    Value result = Value::table();
    if (format.chip.registers.agprs != 0)
        result.set(".agpr_count", used.agprs);
    result.set(".args", std::move(arguments))
        .set(".group_segment_fixed_size", used.lds_bytes)
        .set(".kernarg_segment_align", 8)
        .set(".kernarg_segment_size", used.argument_bytes)
        .set(".max_flat_workgroup_size", kernel.threads != 0 ? kernel.threads : most_threads)
        .set(".name", kernel.name)
        .set(".private_segment_fixed_size", 0)
        .set(".sgpr_count", used.sgprs + format.extra_sgprs)
        .set(".symbol", kernel.name + ".kd")
        .set(".vgpr_count", used.vector_registers)
        .set(".wavefront_size", used.wave_size);
    return result;
}

Value module_metadata(Value kernels, std::string_view target_id) {
    Value result = Value::table();
    result.set("amdhsa.kernels", std::move(kernels))
        .set("amdhsa.target", fmt::format("{}{}", target_prefix, target_id))
        .set("amdhsa.version", Value::list(std::array{1, 2}));
    return result;
}

std::string to_yaml(const Value& metadata) {
    std::string text = "---\n";
    write_yaml(metadata, "", "", text);
    return text + "...\n";
}

std::string to_message_pack(const Value& metadata) {
    llvm::SmallString<4096> bytes;
    llvm::raw_svector_ostream stream(bytes);
    llvm::msgpack::Writer writer(stream);
    write_message_pack(metadata, writer);
    return std::string(bytes);
}

std::string pack_module_metadata(std::string_view kernels, std::size_t count, std::string_view target_id) {
    std::string bytes;
    llvm::raw_string_ostream stream(bytes);
    llvm::msgpack::Writer writer(stream);
    const Value frame = module_metadata({}, target_id);
    writer.writeMapSize(frame.items().size());
    for (const Value& entry : frame.items()) {
        writer.write(llvm::StringRef(entry.key()));
        if (entry.kind() != Value::Kind::null) {
            write_message_pack(entry, writer);
        } else {
            writer.writeArraySize(count);
            stream << kernels;
        }
    }
    return bytes;
}

bool read_metadata(std::string_view note, const std::unordered_map<std::string, LoadedKernel*>& by_symbol) {
    Cursor cursor(note);
    cursor.each_entry([&](std::string_view key) {
        if (key == "amdhsa.kernels")
            cursor.each_item([&] { read_kernel(cursor, by_symbol); });
        else
            cursor.skip();
    });
    return !cursor.failed();
}

} // namespace gemmery::amdgpu
