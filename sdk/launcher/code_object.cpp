#include "code_object.hpp"

#include <gemmery/diagnostic.hpp>
#include <gemmery/text.hpp>

#include <algorithm>
#include <span>
#include <vector>

#include <elf.h>

namespace gemmery {
namespace {

void require_sound(bool condition) {
    if (!condition)
        throw bad_input("the code object is truncated or damaged");
}

std::string_view part_of(std::string_view file, std::uint64_t offset, std::uint64_t size) {
    require_sound(offset <= file.size() && size <= file.size() - offset);
    return file.substr(offset, size);
}

template <typename Record> std::vector<Record> records_in(std::string_view table) {
    std::vector<Record> records(table.size() / sizeof(Record));
    table.copy(reinterpret_cast<char*>(records.data()), records.size() * sizeof(Record));
    return records;
}

std::string_view name_at(std::string_view names, std::size_t offset) {
    names.remove_prefix(std::min(offset, names.size()));
    return names.substr(0, names.find('\0'));
}

std::string_view contents_of(std::string_view file, const Elf64_Shdr& section) {
    return part_of(file, section.sh_offset, section.sh_type == SHT_NOBITS ? 0 : section.sh_size);
}

/// ROCR follows a symbol table's link to its names, and a kernel descriptor's to its section, without checking them.
void require_sound_symbols(std::string_view file, const std::vector<Elf64_Shdr>& sections, const Elf64_Shdr& table) {
    require_sound(table.sh_link < sections.size() && sections[table.sh_link].sh_type == SHT_STRTAB);
    const std::string_view names = contents_of(file, sections[table.sh_link]);
    for (const Elf64_Sym& symbol : records_in<Elf64_Sym>(contents_of(file, table)))
        if (name_at(names, symbol.st_name).ends_with(".kd"))
            require_sound(symbol.st_shndx != SHN_UNDEF && symbol.st_shndx < sections.size());
}

} // namespace

void require_safe_to_load(std::string_view code_object) {
    if (!code_object.starts_with(ELFMAG))
        throw Error(Status::unregistered, "only a code object for an AMD GPU can be put on a device");
    // hipModuleLoadData takes no length. It trusts the section table to say where the file ends.
    const Elf64_Ehdr header = records_in<Elf64_Ehdr>(part_of(code_object, 0, sizeof(Elf64_Ehdr))).front();
    const auto sections =
        records_in<Elf64_Shdr>(part_of(code_object, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr)));
    require_sound(header.e_shstrndx < sections.size());
    const std::string_view names = contents_of(code_object, sections[header.e_shstrndx]);
    if (std::ranges::none_of(sections, [&](const Elf64_Shdr& s) { return name_at(names, s.sh_name) == ".strtab"; }))
        throw bad_input("the code object has no .strtab section, which HIP needs; it was stripped, or written by an "
                        "earlier Gemmery, so build it again");
    for (const Elf64_Shdr& section : std::span(sections).subspan(1)) {
        contents_of(code_object, section);
        // HIP crashes on a null section anywhere but first.
        require_sound(section.sh_type != SHT_NULL);
        if (section.sh_type == SHT_SYMTAB)
            require_sound_symbols(code_object, sections, section);
    }
}

std::string_view target_id_of(std::string_view code_object) {
    // The metadata is MessagePack, where a string's length is in the byte before it: in its low bits, if under 32.
    constexpr std::string_view prefix = "amdgcn-amd-amdhsa--";
    constexpr unsigned char short_string = 0xa0;
    const std::size_t start = code_object.find(prefix, code_object.find("amdhsa.target"));
    if (start == std::string_view::npos)
        return {};
    const auto marker = static_cast<unsigned char>(code_object[start - 1]);
    const std::string_view triple = code_object.substr(start, marker >= short_string ? marker - short_string : marker);
    return triple.substr(std::min(prefix.size(), triple.size()));
}

bool runs_on(std::string_view code, std::string_view device) {
    // The processor and each feature that the code names must be the device's. The others may be on or off.
    const std::vector<std::string_view> offered = split(device, ":");
    return std::ranges::all_of(split(code, ":"),
                               [&](std::string_view part) { return std::ranges::count(offered, part) != 0; });
}

} // namespace gemmery
