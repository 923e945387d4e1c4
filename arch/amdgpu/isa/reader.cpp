// Cuts a disassembly into kernels and blocks. What control cannot reach is padding or data, and is left
// out, unless a text has it as an instruction. Wherever control leaves the known code, there is a gap.

#include "reader.hpp"

#include "descriptor.hpp"
#include "disassembly.hpp"

#include <algorithm>
#include <set>
#include <span>
#include <unordered_map>

namespace gemmery::amdgpu {
namespace {

std::vector<ArgumentSlot> slots_of(const std::vector<ArgumentMetadata>& arguments) {
    std::vector<ArgumentSlot> slots;
    for (const ArgumentMetadata& argument : arguments) {
        using enum ArgumentType;
        const ArgumentType plain = argument.size == 4 ? u32 : argument.size == 8 ? u64 : bytes;
        if (!argument.value_kind.starts_with("hidden_"))
            slots.push_back({argument.name, argument.value_kind == "global_buffer" ? buffer : plain, argument.offset,
                             argument.size});
    }
    return slots;
}

std::string name_of(const Root& root) { return root.name.empty() ? "code" : root.name; }

Kernel describe(const Root& root) {
    Kernel kernel{.name = name_of(root)};
    kernel.attributes.set(attribute::wave_size, root.isa->wave_size());
    if (root.kernel == nullptr) {
        kernel.attributes.set(attribute::function, true);
        return kernel;
    }
    const Descriptor& descriptor = root.kernel->descriptor;
    kernel.attributes.set(attribute::vgprs, descriptor.vgprs)
        .set(attribute::agprs, descriptor.agprs)
        .set(attribute::sgprs, descriptor.sgprs)
        .set(attribute::preloaded_dwords, descriptor.preloaded_dwords);
    kernel.shared_bytes = descriptor.lds_bytes;
    kernel.threads = root.kernel->max_threads;
    if (root.kernel->arguments)
        kernel.arguments = slots_of(*root.kernel->arguments);
    return kernel;
}

class Reader {
public:
    Reader(const Chip& chip, const CodeObject& object) : object_(object), code_(chip, object) {
        follow_indirect_jumps(code_);
        marks_.resize(code_.instructions.size());
        for (const Root& root : code_.roots)
            if (root.kernel != nullptr && root.first < root.last)
                marks_[root.first].starts_kernel = true;
        module_.files = object.files;
    }

    Module read() && {
        for (const Root& root : code_.roots)
            mark_from(root);
        note_lost_code();
        form_groups();
        module_.origins.reserve(code_.instructions.size());
        for (const Group& group : groups_)
            if (group.root->kernel != nullptr || !group.called)
                add_kernel(group);
        if (module_.kernels.empty() && module_.gaps.empty())
            throw bad_input(Place{object_.files[0]}, "there is no instruction in this file");
        return std::move(module_);
    }

private:
    struct Marks {
        bool live : 1 = false;   ///< control reaches it
        bool leader : 1 = false; ///< it starts a block
        bool starts_kernel : 1 = false;
        bool last : 1 = false; ///< control would run from it into no known instruction
    };
    /// The code of a root, and of the functions that it falls into.
    struct Group {
        const Root* root = nullptr;
        std::uint32_t last = 0;
        std::set<std::size_t> callees;
        bool called = false;
    };

    bool kept(std::uint32_t index) const { return marks_[index].live || code_.sites[index].statement != nullptr; }

    void gap(const Root& root, std::uint64_t address, const std::string& what) {
        Diagnostic diagnostic{Severity::warning, {object_.files[0]}, what, "not-analysed"};
        // Bytes that a text wrote as data are put down to the instruction before them.
        const auto after = std::ranges::upper_bound(object_.statements, address, {}, &Statement::address);
        if (after != object_.statements.begin() && after[-1].address >= root.address)
            diagnostic.place = {object_.files[after[-1].origin.file], after[-1].origin.line, after[-1].origin.column};
        if (object_.statement_at(address) == nullptr)
            diagnostic.message = fmt::format("{}+{:#x}: {}", name_of(root), address - root.address, what);
        module_.gaps.push_back(std::move(diagnostic));
    }

    void undecodable(const Root& root, std::uint64_t address) {
        std::uint32_t word = 0;
        object_.image.copy(reinterpret_cast<char*>(&word), sizeof word, address);
        gap(root, address, fmt::format("{:#010x} is no instruction that LLVM 22 knows for this chip", word));
    }

    void mark_from(const Root& root) {
        // Bytes before a section's first symbol are code only if there is nothing else.
        if (root.name.empty() && object_.statement_at(root.address) == nullptr && &root != &code_.roots.back() &&
            (&root)[1].address == root.end)
            return;
        std::vector<std::uint32_t> pending;
        const bool preloads = root.kernel != nullptr && root.kernel->descriptor.preloaded_dwords != 0;
        for (std::uint64_t entry = root.address; entry <= root.address + (preloads ? kernel_alignment : 0);
             entry += kernel_alignment)
            if (const auto index = code_.index_at(entry)) {
                marks_[*index].leader = true;
                pending.push_back(*index);
            } else if (entry < root.end && object_.statement_at(entry) == nullptr) {
                undecodable(root, entry);
            }
        while (!pending.empty()) {
            std::uint32_t index = pending.back();
            pending.pop_back();
            for (; !marks_[index].live; ++index) {
                marks_[index].live = true;
                if (!step(index, pending))
                    break;
            }
        }
    }

    /// Queues an instruction's targets, and returns whether control also goes on to the next.
    bool step(std::uint32_t index, std::vector<std::uint32_t>& pending) {
        if (code_.instructions[index].flow != Flow::next)
            for (const std::uint32_t address : targets_of(index))
                if (const auto target = code_.index_at(address))
                    pending.push_back(*target);
        if (!code_.falls_through(index))
            return false;
        const bool adjoins = code_.adjoins_next(index);
        if (adjoins && !marks_[index + 1].starts_kernel)
            return true;
        const Root& root = code_.root_of(index);
        const std::uint32_t end = code_.sites[index].end();
        marks_[index].last = true;
        if (end != root.end && object_.statement_at(end) == nullptr)
            undecodable(root, end);
        else if (end == root.end && root.kernel != nullptr)
            gap(root, code_.sites[index].address, "control runs past the end of the kernel; end it with s_endpgm");
        return false;
    }

    std::span<const std::uint32_t> targets_of(std::uint32_t index) const {
        const auto found = code_.targets.find(index);
        return found != code_.targets.end() ? found->second : std::span<const std::uint32_t>();
    }

    void note_lost_code() {
        for (const LoadedKernel& kernel : object_.kernels)
            if (!std::ranges::binary_search(code_.roots, kernel.entry, {}, &Root::address))
                gap({.name = kernel.name}, 0, "the kernel's descriptor does not point to any code");
        auto site = code_.sites.begin();
        for (const Statement& statement : object_.statements) {
            site = std::find_if(site, code_.sites.end(),
                                [&](const auto& next) { return next.address >= statement.address; });
            if (site == code_.sites.end() || site->statement != &statement)
                gap({}, statement.address, "LLVM 22 cannot decode what it assembles this instruction to");
        }
    }

    /// Whether an address just past a root's code is a label there: a fragment may branch to its own end.
    bool ends_fragment(const Root& root, std::uint32_t address) const {
        return root.kernel == nullptr && address == root.end && !code_.index_at(address);
    }

    std::size_t group_of(std::uint32_t index) const {
        return std::ranges::upper_bound(groups_, index, {}, &Group::last) - groups_.begin();
    }

    void form_groups() {
        for (const Root& root : code_.roots) {
            const std::uint32_t before = root.first - 1;
            const bool continues = root.kernel == nullptr && root.first > 0 && root.first < root.last &&
                                   marks_[before].live && !marks_[before].last && code_.falls_through(before);
            if (!continues)
                groups_.push_back({&root});
            groups_.back().last = root.last;
        }
        for (std::uint32_t index = 0; index < marks_.size(); ++index)
            if (code_.instructions[index].flow != Flow::next && kept(index))
                link(index);
    }

    void link(std::uint32_t index) {
        const Root& root = code_.root_of(index);
        Instruction& instruction = code_.instructions[index];
        const auto complain = [&](std::string_view why) {
            gap(root, code_.sites[index].address,
                fmt::format("cannot follow `{}`: {}", root.isa->print(instruction), why));
        };
        if (instruction.flow == Flow::unknown)
            return complain("its target is not known before it runs");
        for (const std::uint32_t address : targets_of(index)) {
            if (ends_fragment(root, address))
                continue;
            const auto target = code_.index_at(address);
            if (!target || !kept(*target)) {
                if (marks_[index].live)
                    complain(object_.undefined.empty() ? "it goes to no instruction"
                                                       : "it goes to no instruction in this file");
                instruction.flow = marks_[index].live ? Flow::unknown : Flow::stop;
                code_.targets.erase(index);
                return;
            }
            marks_[*target].leader = true;
            if (const std::size_t callee = group_of(*target); callee != group_of(index)) {
                groups_[group_of(index)].callees.insert(callee);
                groups_[callee].called |= marks_[index].live && reaches_from_outside(group_of(index), callee);
            }
        }
    }

    /// Of functions that call only one another, the first still has to be checked on its own.
    bool reaches_from_outside(std::size_t caller, std::size_t callee) const {
        return groups_[caller].root->kernel != nullptr || caller < callee;
    }

    std::vector<const Group*> with_callees(const Group& group) const {
        std::vector<const Group*> all{&group};
        for (std::size_t next = 0; next < all.size(); ++next)
            for (const std::size_t callee : all[next]->callees)
                if (std::ranges::find(all, &groups_[callee]) == all.end())
                    all.push_back(&groups_[callee]);
        return all;
    }

    std::string label_at(std::uint64_t address) const {
        const auto found = std::ranges::lower_bound(object_.symbols, address, {}, &CodeSymbol::address);
        return found != object_.symbols.end() && found->address == address ? found->name : "";
    }

    OriginId add_origin(const Root& root, std::uint32_t index) {
        const Disassembly::Site& site = code_.sites[index];
        Origin& origin = module_.origins.emplace_back(site.statement != nullptr ? site.statement->origin : Origin{});
        origin.offset = static_cast<std::uint32_t>(site.address - root.address);
        return OriginId(module_.origins.size());
    }

    void add_kernel(const Group& own) {
        Kernel kernel = describe(*own.root);
        std::unordered_map<std::uint64_t, std::uint32_t> block_at;
        std::vector<std::pair<std::size_t, std::uint32_t>> branches; // a block, and its last instruction's index
        for (const Group* group : with_callees(own)) {
            const auto in_block = [&](std::uint32_t index) {
                return index < group->last && kept(index) && !marks_[index].leader;
            };
            for (std::uint32_t first = group->root->first, end = 0; first < group->last; first = end) {
                end = first + 1;
                if (!kept(first))
                    continue;
                while (in_block(end) && code_.instructions[end - 1].flow == Flow::next && !marks_[end - 1].last)
                    ++end;
                block_at[code_.sites[first].address] = kernel.blocks.size();
                branches.emplace_back(kernel.blocks.size(), end - 1);
                kernel.blocks.push_back(make_block(*own.root, first, end));
            }
            // Control must not fall from one group into the next.
            if (!kernel.blocks.empty() && kernel.blocks.back().instructions.back().flow == Flow::next &&
                !own.callees.empty())
                kernel.blocks.back().instructions.back().flow = Flow::stop;
        }
        if (kernel.blocks.empty())
            return;
        for (const auto& [block, index] : branches)
            for (const std::uint32_t address : targets_of(index)) {
                const auto [target, added] = block_at.try_emplace(address, kernel.blocks.size());
                if (added)
                    kernel.blocks.emplace_back();
                kernel.blocks[block].instructions.back().operands.push_back(
                    Operand::block(role::target, target->second));
            }
        module_.kernels.push_back(std::move(kernel));
    }

    /// A clause must hold memory instructions alone, and an offset from the program counter is written
    /// for the place where its instruction stands.
    void pin(const Block& block, const Isa& isa) {
        constexpr std::size_t offset_reach = 5;
        const std::span<const Instruction> all = block.instructions;
        for (std::size_t first = 0; first < all.size(); ++first) {
            const std::string_view mnemonic = isa.info(all[first].opcode).mnemonic;
            const std::span<const Instruction> rest = all.subspan(first + 1);
            std::size_t count = mnemonic == "s_clause" ? (all[first].immediate(role::simm16) & 63) + 1 : 0;
            if (mnemonic == "s_getpc_b64" || mnemonic == "s_get_pc_i64")
                for (std::size_t i = 0; i < std::min(offset_reach, rest.size()); ++i)
                    if (isa.info(rest[i].opcode).unit == Unit::salu &&
                        std::ranges::count(rest[i].operands, flag::literal, &Operand::flags) != 0)
                        count = i + 1;
            for (const Instruction& instruction : rest.first(std::min(count, rest.size())))
                module_.origins[static_cast<std::size_t>(instruction.origin) - 1].pinned = true;
        }
    }

    Block make_block(const Root& root, std::uint32_t first, std::uint32_t end) {
        const std::uint32_t address = code_.sites[first].address;
        Block block{.label = address != root.address ? label_at(address) : ""};
        block.instructions.reserve(end - first);
        for (std::uint32_t index = first; index < end; ++index) {
            block.instructions.emplace_back(code_.instructions[index]).origin = add_origin(root, index);
        }
        if (Instruction& last = block.instructions.back();
            marks_[end - 1].last && last.flow == Flow::next && code_.sites[end - 1].end() != root.end)
            last.flow = Flow::stop;
        if (!object_.statements.empty())
            pin(block, *root.isa);
        return block;
    }

    const CodeObject& object_;
    Disassembly code_;
    std::vector<Marks> marks_;
    std::vector<Group> groups_;
    Module module_;
};

} // namespace

Module read_module(const Chip& chip, const CodeObject& object) { return Reader(chip, object).read(); }

} // namespace gemmery::amdgpu
