#include "metadata.hpp"

#include "target_id.hpp"

#include <llvm/ADT/StringExtras.h>
#include <llvm/BinaryFormat/MsgPackDocument.h>
#include <llvm/BinaryFormat/MsgPackWriter.h>
#include <llvm/Support/YAMLParser.h>

#include <unordered_map>

namespace gemmery::amdgpu {
namespace {

using llvm::msgpack::DocNode;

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

DocNode* member(DocNode& node, llvm::StringRef key, llvm::msgpack::Type kind) {
    if (node.isEmpty() || !node.isMap())
        return nullptr;
    const auto found = node.getMap().find(key);
    return found != node.getMap().end() && !found->second.isEmpty() && found->second.getKind() == kind ? &found->second
                                                                                                       : nullptr;
}

std::string text_at(DocNode& node, llvm::StringRef key) {
    const DocNode* found = member(node, key, llvm::msgpack::Type::String);
    return found != nullptr ? found->getString().str() : "";
}

std::uint32_t number_at(DocNode& node, llvm::StringRef key) {
    const DocNode* found = member(node, key, llvm::msgpack::Type::UInt);
    return found != nullptr ? static_cast<std::uint32_t>(std::min<std::uint64_t>(found->getUInt(), UINT32_MAX)) : 0;
}

void read_kernel(DocNode& node, LoadedKernel& kernel) {
    kernel.max_threads = number_at(node, ".max_flat_workgroup_size");
    kernel.arguments.emplace();
    if (DocNode* arguments = member(node, ".args", llvm::msgpack::Type::Array))
        for (DocNode& argument : arguments->getArray())
            kernel.arguments->push_back({text_at(argument, ".name"), text_at(argument, ".value_kind"),
                                         number_at(argument, ".offset"), number_at(argument, ".size"),
                                         number_at(argument, ".pointee_align")});
}

} // namespace

Value kernel_metadata(const Kernel& kernel, const Resources& used, const Format& format) {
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
        .set(".vgpr_count", used.vector_registers())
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

bool read_metadata(std::string_view note, std::span<LoadedKernel> kernels) {
    llvm::msgpack::Document document;
    if (!document.readFromBlob(note, false))
        return false;
    std::unordered_map<std::string, LoadedKernel*> by_symbol;
    for (LoadedKernel& kernel : kernels)
        by_symbol.emplace(kernel.name + ".kd", &kernel);
    if (DocNode* listed = member(document.getRoot(), "amdhsa.kernels", llvm::msgpack::Type::Array))
        for (DocNode& node : listed->getArray())
            if (const auto found = by_symbol.find(text_at(node, ".symbol")); found != by_symbol.end())
                read_kernel(node, *found->second);
    return true;
}

} // namespace gemmery::amdgpu
