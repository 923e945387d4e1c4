// Packs lifetimes into each register file. Values that outlive their block go first, each into the lowest registers
// that fit: those that are live where pressure peaks, then the rest, each group from the largest down. Temporaries then
// fill the gaps round-robin, so that the scheduler meets few false dependences. If that does not fit, the file is
// packed again without the round-robin.

#include <gemmery/core/allocate.hpp>

#include "liveness.hpp"

#include <algorithm>
#include <optional>

namespace gemmery {
namespace {

/// Registers beyond the peak that the round-robin may use. The peak is often in the main loop.
constexpr std::uint32_t spare_registers = 4;

struct RegisterRequest {
    std::size_t index = 0; ///< of the virtual register
    std::uint32_t alignment = 1;
    std::span<const Lifetime> units;
    Lifetime whole;
    bool temporary = false;
    std::uint64_t rank = 0; ///< in the order of packing

    std::uint32_t count() const { return units.size(); }
};

struct Peak {
    std::uint32_t position = 0;
    std::uint32_t registers = 0;
};

enum class Strategy : std::uint8_t { round_robin, tight, largest_first };

/// The lifetimes that occupy each register of one file.
class Packing {
public:
    Packing(const RegisterFile& file, std::span<const Lifetime> physical, std::uint32_t needed)
        : file_(file), taken_(file.count), longest_(file.count), cursor_(file.first),
          limit_(file.first + std::min(needed + spare_registers, file.count)) {
        for (std::size_t unit = 0; unit < physical.size(); ++unit)
            take(unit, physical[unit]);
    }

    std::optional<std::uint32_t> place(const RegisterRequest& request, bool round_robin) {
        std::optional<std::uint32_t> base = round_robin ? next_round_robin(request) : std::nullopt;
        if (!base)
            base = find(request, file_.first, file_.first + file_.count);
        if (!base)
            return base;
        for (std::uint32_t unit = 0; unit < request.count(); ++unit)
            take(*base - file_.first + unit, request.units[unit]);
        cursor_ = *base + request.count();
        limit_ = std::max(limit_, cursor_);
        return base;
    }

private:
    void take(std::size_t unit, Lifetime lifetime) {
        if (lifetime.empty())
            return;
        taken_[unit].push_back(lifetime);
        if (Lifetime& longest = longest_[unit];
            longest.empty() || lifetime.last - lifetime.first > longest.last - longest.first)
            longest = lifetime;
    }

    /// Stays within `limit_`, and in the current bank, because changing banks may cost an instruction.
    std::optional<std::uint32_t> next_round_robin(const RegisterRequest& request) const {
        std::uint32_t low = file_.first;
        std::uint32_t high = limit_;
        if (file_.bank != 0 && cursor_ > low) {
            const std::uint32_t bank = (cursor_ - 1) / file_.bank * file_.bank;
            low = std::max(low, bank);
            high = std::min(high, bank + file_.bank);
        }
        const std::optional<std::uint32_t> ahead = find(request, cursor_, high);
        return ahead ? ahead : find(request, low, high);
    }

    std::optional<std::uint32_t> find(const RegisterRequest& request, std::uint32_t low, std::uint32_t high) const {
        const std::uint32_t step = request.alignment;
        const Lifetime first = request.units.front();
        for (std::uint32_t base = (low + step - 1) / step * step; base + request.count() <= high; base += step)
            if (!longest_[base - file_.first].overlaps(first) && fits(request, base))
                return base;
        return std::nullopt;
    }

    bool fits(const RegisterRequest& request, std::uint32_t base) const {
        for (std::uint32_t unit = 0; unit < request.count(); ++unit)
            for (const Lifetime taken : taken_[base - file_.first + unit])
                if (taken.overlaps(request.units[unit]))
                    return false;
        return file_.bank == 0 || base % file_.bank + request.count() <= file_.bank;
    }

    const RegisterFile& file_;
    std::vector<SmallVector<Lifetime, 6>> taken_;
    std::vector<Lifetime> longest_; ///< the longest in each `taken_`, which rules out most registers in one test
    std::uint32_t cursor_;
    std::uint32_t limit_;
};

std::vector<RegisterRequest> requests_in(Space space, const Kernel& kernel, const Units& units,
                                         const Lifetimes& lifetimes) {
    std::vector<RegisterRequest> requests;
    requests.reserve(kernel.virtuals.size());
    for (std::size_t index = 0; index < kernel.virtuals.size(); ++index) {
        const VirtualRegister& value = kernel.virtuals[index];
        if (value.space != space)
            continue;
        const auto own = std::span(lifetimes.units).subspan(units.of_virtual(index).first, value.count);
        Lifetime whole;
        for (const Lifetime unit : own)
            whole.cover(unit);
        if (!whole.empty())
            requests.emplace_back(index, std::max<std::uint32_t>(value.alignment, 1), own, whole,
                                  whole.last < *std::ranges::upper_bound(lifetimes.block_starts, whole.first));
    }
    return requests;
}

Peak find_peak(std::span<const RegisterRequest> requests, std::span<const Lifetime> physical, std::uint32_t positions) {
    std::vector<int> change(positions + 1);
    const auto add = [&](std::span<const Lifetime> lifetimes) {
        for (const Lifetime lifetime : lifetimes)
            if (!lifetime.empty()) {
                ++change[lifetime.first];
                --change[lifetime.last + 1];
            }
    };
    add(physical);
    for (const RegisterRequest& request : requests)
        add(request.units);
    Peak peak;
    for (std::uint32_t position = 0, live = 0; position < positions; ++position)
        if (live += change[position]; live > peak.registers)
            peak = {position, live};
    return peak;
}

void sort_requests(std::span<RegisterRequest> requests, Strategy strategy, Peak peak) {
    for (RegisterRequest& request : requests) {
        const bool at_peak = request.whole.overlaps({peak.position, peak.position});
        std::uint64_t group = at_peak ? 0 : 1;
        if (strategy == Strategy::largest_first)
            group = 0;
        else if (strategy == Strategy::round_robin && request.temporary)
            group = 2;
        const std::uint64_t smallness = std::numeric_limits<std::uint16_t>::max() - request.count();
        request.rank = group << 48U | smallness << 32U | request.whole.first;
    }
    std::ranges::stable_sort(requests, {}, &RegisterRequest::rank);
}

/// Sets the first physical register of each virtual register in `file`.
void pack(const Kernel& kernel, const RegisterFile& file, const Units& units, const Lifetimes& lifetimes,
          std::span<std::optional<std::uint32_t>> bases) {
    std::vector<RegisterRequest> requests = requests_in(file.space, kernel, units, lifetimes);
    const auto physical =
        std::span(lifetimes.units).subspan(units.of({file.space, {}, file.first, file.count}).first, file.count);
    const Peak peak = find_peak(requests, physical, lifetimes.block_starts.back());
    if (peak.registers > file.count)
        throw bad_input("{} needs {} {} at once, but has only {}", kernel.name, peak.registers, file.name, file.count);

    for (const Strategy strategy : {Strategy::round_robin, Strategy::tight, Strategy::largest_first}) {
        sort_requests(requests, strategy, peak);
        Packing packing(file, physical, peak.registers);
        if (std::ranges::all_of(requests, [&](const RegisterRequest& request) {
                bases[request.index] = packing.place(request, strategy == Strategy::round_robin && request.temporary);
                return bases[request.index].has_value();
            }))
            return;
    }
    throw bad_input("{} needs {} {} at once, and their sizes and alignments do not pack into {}", kernel.name,
                    peak.registers, file.name, file.count);
}

void rewrite(Kernel& kernel, std::span<const std::optional<std::uint32_t>> bases) {
    for (Block& block : kernel.blocks)
        for (Instruction& instruction : block.instructions)
            for (Operand& operand : instruction.operands) {
                const Range range = operand.range();
                if (!operand.is_range() || range.id == VirtualId::none)
                    continue;
                const std::size_t index = static_cast<std::size_t>(range.id) - 1;
                if (!bases[index])
                    throw bad_input("{} has no register file for virtual register {}", kernel.name, index + 1);
                operand.set_range({range.space, VirtualId::none, *bases[index] + range.first, range.count});
            }
    for (std::size_t index = 0; index < bases.size(); ++index)
        if (VirtualRegister& value = kernel.virtuals[index]; bases[index] && !value.name.empty())
            kernel.register_map.push_back({std::move(value.name), {value.space, {}, *bases[index], value.count}});
    kernel.virtuals.clear();
}

} // namespace

void allocate(Kernel& kernel, std::span<const RegisterFile> files) {
    if (kernel.virtuals.empty())
        return;
    const Units units(kernel, files);
    const Lifetimes lifetimes = find_lifetimes(kernel, units);
    std::vector<std::optional<std::uint32_t>> bases(kernel.virtuals.size());
    for (const RegisterFile& file : files)
        pack(kernel, file, units, lifetimes, bases);
    rewrite(kernel, bases);
}

} // namespace gemmery
