#include "code_object.hpp"

#include <gemmery/diagnostic.hpp>
#include <gemmery/text.hpp>

#include <algorithm>

#include <elf.h>

namespace gemmery {
namespace {

std::string_view part_of(std::string_view file, std::uint64_t offset, std::uint64_t size) {
    if (offset > file.size() || size > file.size() - offset)
        throw bad_input("the code object is truncated or damaged");
    return file.substr(offset, size);
}

template <typename Record> Record record_at(std::string_view table, std::uint64_t index) {
    Record record{};
    part_of(table, index * sizeof record, sizeof record).copy(reinterpret_cast<char*>(&record), sizeof record);
    return record;
}

} // namespace

void require_safe_to_load(std::string_view code_object) {
    if (!code_object.starts_with(ELFMAG))
        throw Error(Status::unregistered, "only a code object for an AMD GPU can be put on a device");
    // hipModuleLoadData takes no length. It trusts the section table to say where the file ends.
    const auto header = record_at<Elf64_Ehdr>(code_object, 0);
    const std::string_view sections = part_of(code_object, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
    const auto contents = [&](const Elf64_Shdr& section) {
        return part_of(code_object, section.sh_offset, section.sh_type == SHT_NOBITS ? 0 : section.sh_size);
    };
    const std::string_view names = contents(record_at<Elf64_Shdr>(sections, header.e_shstrndx));
    bool has_strtab = false;
    for (std::size_t index = 0; index < header.e_shnum; ++index) {
        const auto section = record_at<Elf64_Shdr>(sections, index);
        contents(section);
        const std::string_view name = names.substr(std::min<std::size_t>(section.sh_name, names.size()));
        has_strtab |= name.substr(0, name.find('\0')) == ".strtab";
    }
    if (!has_strtab)
        throw bad_input("the code object has no .strtab section, which HIP needs; it was stripped, or written by an "
                        "earlier Gemmery, so build it again");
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
