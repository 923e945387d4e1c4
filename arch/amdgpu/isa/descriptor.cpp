// The kernel descriptor of LLVM's AMDGPUUsage.rst, written and read.

#include "descriptor.hpp"

#include <algorithm>
#include <array>
#include <cstring>

namespace gemmery::amdgpu {
namespace {

using Words = std::array<std::uint32_t, descriptor_size / 4>;

/// A bit field of the descriptor's 16 dwords. For example, {"user_sgpr_count", 13, 1, 6} is bits 6:1 of dword 13.
struct DescriptorField {
    std::string_view directive;
    unsigned word;
    unsigned first_bit;
    unsigned bits;

    std::uint32_t most() const { return static_cast<std::uint32_t>((std::uint64_t{1} << bits) - 1); }
    std::uint32_t get(const Words& words) const { return words[word] >> first_bit & most(); }
    void set(Words& words, std::uint32_t value) const { words[word] |= value << first_bit; }
};

constexpr unsigned rsrc3 = 11;
constexpr unsigned rsrc1 = 12;
constexpr unsigned rsrc2 = 13;
constexpr unsigned properties = 14;

/// The fields that hold a directive's value as it is.
constexpr DescriptorField fields[] = {
    {"group_segment_fixed_size", 0, 0, 32},
    {"private_segment_fixed_size", 1, 0, 32},
    {"kernarg_size", 2, 0, 32},
    {"inst_pref_size", rsrc3, 4, 8},
    {"tg_split", rsrc3, 16, 1},
    {"float_denorm_mode_32", rsrc1, 16, 2},
    {"float_denorm_mode_16_64", rsrc1, 18, 2},
    {"dx10_clamp", rsrc1, 21, 1},
    {"ieee_mode", rsrc1, 23, 1},
    {"fp16_overflow", rsrc1, 26, 1},
    {"workgroup_processor_mode", rsrc1, 29, 1},
    {"memory_ordered", rsrc1, 30, 1},
    {"forward_progress", rsrc1, 31, 1},
    {"enable_private_segment", rsrc2, 0, 1},
    {"user_sgpr_count", rsrc2, 1, 6},
    {"system_sgpr_workgroup_id_x", rsrc2, 7, 1},
    {"system_sgpr_workgroup_id_y", rsrc2, 8, 1},
    {"system_sgpr_workgroup_id_z", rsrc2, 9, 1},
    {"system_sgpr_workgroup_info", rsrc2, 10, 1},
    {"system_vgpr_workitem_id", rsrc2, 11, 2},
    {"user_sgpr_private_segment_buffer", properties, 0, 1},
    {"user_sgpr_dispatch_ptr", properties, 1, 1},
    {"user_sgpr_queue_ptr", properties, 2, 1},
    {"user_sgpr_kernarg_segment_ptr", properties, 3, 1},
    {"user_sgpr_dispatch_id", properties, 4, 1},
    {"user_sgpr_flat_scratch_init", properties, 5, 1},
    {"user_sgpr_private_segment_size", properties, 6, 1},
    {"wavefront_size32", properties, 10, 1},
    {"uses_dynamic_stack", properties, 11, 1},
    {"user_sgpr_kernarg_preload_length", properties, 16, 7},
    {"user_sgpr_kernarg_preload_offset", properties, 23, 9},
};

// These hold a number of granules minus one: with a granule of 8, 20 VGPRs are stored as 2.
constexpr DescriptorField vgpr_blocks{"next_free_vgpr", rsrc1, 0, 6};
constexpr DescriptorField sgpr_blocks{"next_free_sgpr", rsrc1, 6, 4};
constexpr DescriptorField accum_blocks{"accum_offset", rsrc3, 0, 6};
constexpr int accum_granule = RegisterFacts::accum_granule;
constexpr DescriptorField float_mode{"", rsrc1, 12, 8};

constexpr int argument_pointer_sgprs = 2;
constexpr std::uint32_t prefetch_line = 128;

const DescriptorField* find_field(std::string_view directive) {
    const auto* found = std::ranges::find(fields, directive, &DescriptorField::directive);
    return found != std::end(fields) ? found : nullptr;
}

bool has_accum_offset(const Chip& chip) { return chip.registers.agprs != 0 && !chip.registers.separate_agprs; }

int vgpr_granule(int wave_size, const CodeObjectFormat& format) {
    return format.vgpr_granule * format.chip.wave_size / wave_size;
}

void count_registers(const Kernel& kernel, const Chip& chip, ResourceUsage& used) {
    for (const Block& block : kernel.blocks)
        for (const Instruction& instruction : block.instructions)
            for (const Operand& operand : instruction.operands) {
                if (!operand.is_range())
                    continue;
                const Range range = operand.range();
                const auto end = static_cast<int>(range.end());
                if (range.space == space::vgpr)
                    used.vgprs = std::max(used.vgprs, end);
                else if (range.space == space::agpr)
                    used.agprs = std::max(used.agprs, end);
                else if (range.space == space::sgpr && end <= chip.registers.sgprs)
                    used.sgprs = std::max(used.sgprs, end);
            }
}

ExtraEncoding::Dwords read_dwords(const Value& list) {
    ExtraEncoding::Dwords dwords{};
    if (list.items().size() > dwords.size())
        throw bad_input(list.place(), "'{}' can have at most {} dwords", list.key(), dwords.size());
    std::ranges::transform(list.items(), dwords.begin(),
                           [](const Value& dword) { return dword.integer(0, UINT32_MAX); });
    return dwords;
}

} // namespace

CodeObjectFormat::CodeObjectFormat(const Chip& of, const Value& table) : chip(of) {
    table.expect_keys({"vgpr_granule", "sgpr_granule", "extra_sgprs", "max_prefetch_lines", "padding", "settings",
                       "extra_encodings", "generic_target"});
    if (const Value* generic = table.find("generic_target"))
        generic_target = generic->text();
    vgpr_granule = table["vgpr_granule"].count(2);
    sgpr_granule = table["sgpr_granule"].count();
    extra_sgprs = table["extra_sgprs"].count();
    if (const Value* lines = table.find("max_prefetch_lines"))
        max_prefetch_lines = static_cast<int>(lines->integer(0, 255));

    if (const int prologue = chip.entry.preload_prologue_bytes; prologue != 0 && prologue != kernel_alignment)
        throw bad_input(chip.table["entry"].place(), "preload_prologue_bytes must be 0 or {}", kernel_alignment);

    const Value& padding = table["padding"];
    padding.expect_keys({"word", "alignment", "bytes"});
    padding_word = static_cast<std::uint32_t>(padding["word"].integer(0, UINT32_MAX));
    padding_alignment = static_cast<std::uint32_t>(padding["alignment"].integer(4, kernel_alignment));
    padding_bytes = static_cast<std::uint32_t>(padding["bytes"].integer(0, 1 << 16));

    std::vector<std::string_view> names;
    for (const DescriptorField& field : fields)
        if (field.word == rsrc1 || field.directive == "tg_split")
            names.push_back(field.directive);
    table["settings"].expect_keys(names);
    for (const Value& setting : table["settings"].items()) {
        const DescriptorField& field = *find_field(setting.key());
        settings.emplace_back(field.directive, setting.integer(0, field.most()));
    }

    const Value* extras = table.find("extra_encodings");
    for (const Value& extra : extras != nullptr ? extras->items() : std::span<const Value>()) {
        extra.expect_keys({"mask", "match", "set", "clear"});
        extra_encodings.push_back({read_dwords(extra["mask"]), read_dwords(extra["match"]), read_dwords(extra["set"])});
        if (const Value* clear = extra.find("clear"))
            extra_encodings.back().clear = read_dwords(*clear);
    }
}

ResourceUsage resources_of(const Kernel& kernel, std::uint32_t code_bytes, const Chip& chip) {
    const auto attribute_of = [&](std::string_view key) {
        const Value* value = kernel.attributes.find(key);
        return value != nullptr ? value->count() : 0;
    };
    ResourceUsage used{.wave_size = chip.isa(kernel).wave_size(),
                       .vgprs = std::max(attribute_of(attribute::vgprs), chip.entry.packed_workitem_ids ? 1 : 3),
                       .preloaded_dwords = attribute_of(attribute::preloaded_dwords),
                       .lds_bytes = kernel.shared_bytes,
                       .code_bytes = code_bytes};
    used.user_sgprs =
        std::max(argument_pointer_sgprs + used.preloaded_dwords, used.wave_size == 32 ? chip.entry.min_user_sgprs : 0);
    used.sgprs = used.user_sgprs + (chip.entry.workgroup_ids_in_ttmp ? 0 : 3);
    count_registers(kernel, chip, used);
    used.vector_registers = chip.registers.allocated(used.vgprs, used.agprs);
    for (const ArgumentSlot& slot : kernel.arguments)
        used.argument_bytes = std::max(used.argument_bytes, slot.offset + slot.size);

    const auto at_most = [&](std::int64_t wanted, std::int64_t most, std::string_view what) {
        if (wanted > most)
            throw bad_input("kernel {} needs {} {}, and {} has {}", kernel.name, wanted, what, chip.processor, most);
    };
    at_most(used.vgprs, chip.registers.vgprs, "VGPRs");
    at_most(used.agprs, chip.registers.agprs, "AGPRs");
    at_most(used.user_sgprs, chip.entry.max_user_sgprs, "user SGPRs");
    at_most(used.preloaded_dwords, chip.entry.preloads_arguments ? INT32_MAX : 0, "preloaded arguments");
    at_most(used.lds_bytes, chip.lds.bytes, "bytes of LDS");
    return used;
}

std::vector<Directive> descriptor_directives(const ResourceUsage& used, const CodeObjectFormat& format) {
    const Chip& chip = format.chip;
    std::vector<Directive> directives{
        {"group_segment_fixed_size", used.lds_bytes},
        {"kernarg_size", used.argument_bytes},
        {"user_sgpr_count", used.user_sgprs},
        {"user_sgpr_kernarg_segment_ptr", 1},
        {"system_sgpr_workgroup_id_x", 1},
        {"system_sgpr_workgroup_id_y", 1},
        {"system_sgpr_workgroup_id_z", 1},
        {"system_vgpr_workitem_id", 2},
        {vgpr_blocks.directive, used.vector_registers},
        {sgpr_blocks.directive, used.sgprs},
    };
    if (has_accum_offset(chip))
        directives.emplace_back(accum_blocks.directive, RegisterFacts::accum_offset(used.vgprs));
    if (used.preloaded_dwords != 0)
        directives.emplace_back("user_sgpr_kernarg_preload_length", used.preloaded_dwords);
    if (chip.wave_size == 32)
        directives.emplace_back("wavefront_size32", used.wave_size == 32);
    if (format.max_prefetch_lines != 0)
        directives.emplace_back(
            "inst_pref_size",
            std::min<std::uint32_t>((used.code_bytes + prefetch_line - 1) / prefetch_line, format.max_prefetch_lines));
    directives.insert(directives.end(), format.settings.begin(), format.settings.end());
    return directives;
}

std::string descriptor_bytes(const ResourceUsage& used, const CodeObjectFormat& format) {
    const Chip& chip = format.chip;
    Words words{};
    for (const auto& [directive, value] : descriptor_directives(used, format))
        if (const DescriptorField* field = find_field(directive))
            field->set(words, value);
    vgpr_blocks.set(words, (used.vector_registers - 1) / vgpr_granule(used.wave_size, format));
    if (format.sgpr_granule != 0)
        sgpr_blocks.set(words, (used.sgprs + format.extra_sgprs - 1) / format.sgpr_granule);
    if (has_accum_offset(chip))
        accum_blocks.set(words, RegisterFacts::accum_offset(used.vgprs) / accum_granule - 1);
    return {reinterpret_cast<const char*>(words.data()), descriptor_size};
}

Descriptor read_descriptor(std::string_view bytes, const CodeObjectFormat& format) {
    const Chip& chip = format.chip;
    Words words{};
    std::memcpy(words.data(), bytes.data(), descriptor_size);
    const auto value = [&](std::string_view directive) { return find_field(directive)->get(words); };
    const auto count = [&](std::string_view directive) { return static_cast<int>(value(directive)); };
    const auto flag = [&](std::string_view directive) { return value(directive) != 0; };
    // Later chips reuse these bits, so one counts only if the chip's table has it among its settings.
    const auto setting = [&](std::string_view directive) {
        return std::ranges::count(format.settings, directive, &Directive::first) != 0 ? std::optional(flag(directive))
                                                                                      : std::nullopt;
    };
    const auto units = [&](const DescriptorField& blocks, int granule) {
        return static_cast<int>(blocks.get(words) + 1) * granule;
    };

    const int wave_size = flag("wavefront_size32") ? 32 : 64;
    const int vector_registers = units(vgpr_blocks, vgpr_granule(wave_size, format));
    const int vgprs = has_accum_offset(chip) ? units(accum_blocks, accum_granule) : vector_registers;
    const int sgprs = format.sgpr_granule != 0 ? units(sgpr_blocks, format.sgpr_granule) : chip.registers.sgprs;
    return {.lds_bytes = value("group_segment_fixed_size"),
            .scratch_bytes = value("private_segment_fixed_size"),
            .argument_bytes = value("kernarg_size"),
            .wave_size = wave_size,
            .vgprs = std::min(vgprs, vector_registers),
            .agprs = chip.registers.separate_agprs ? vector_registers : std::max(vector_registers - vgprs, 0),
            .sgprs = std::min(sgprs, chip.registers.sgprs),
            .private_segment_buffer = flag("user_sgpr_private_segment_buffer"),
            .dispatch_pointer = flag("user_sgpr_dispatch_ptr"),
            .queue_pointer = flag("user_sgpr_queue_ptr"),
            .argument_pointer = flag("user_sgpr_kernarg_segment_ptr"),
            .dispatch_id = flag("user_sgpr_dispatch_id"),
            .flat_scratch_init = flag("user_sgpr_flat_scratch_init"),
            .private_segment_size = flag("user_sgpr_private_segment_size"),
            .preloaded_dwords = count("user_sgpr_kernarg_preload_length"),
            .preload_offset = count("user_sgpr_kernarg_preload_offset"),
            .user_sgprs = count("user_sgpr_count") % (2 * chip.entry.max_user_sgprs),
            .workgroup_id = {flag("system_sgpr_workgroup_id_x"), flag("system_sgpr_workgroup_id_y"),
                             flag("system_sgpr_workgroup_id_z")},
            .workgroup_info = flag("system_sgpr_workgroup_info"),
            .private_segment = flag("enable_private_segment"),
            .workitem_id_dimensions = std::min(count("system_vgpr_workitem_id") + 1, 3),
            .uses_dynamic_stack = flag("uses_dynamic_stack"),
            .float_mode = static_cast<std::uint8_t>(float_mode.get(words)),
            .dx10_clamp = setting("dx10_clamp"),
            .fp16_overflow = flag("fp16_overflow"),
            .spans_units =
                setting("workgroup_processor_mode") == true || (chip.registers.agprs != 0 && flag("tg_split"))};
}

} // namespace gemmery::amdgpu
