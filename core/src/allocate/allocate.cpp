// Packs lifetimes into each register file. What outlives its block goes first, into the lowest place
// that fits: those that are live where pressure peaks, then the rest, each from the largest down.
// Temporaries then take turns in the gaps, so that the scheduler meets few false dependences. If
// that wastes what a full file cannot spare, the file is packed again, tightly.

#include <gemmery/core/allocate.hpp>

#include "liveness.hpp"

#include <algorithm>
#include <optional>

namespace gemmery {
namespace {

/// Registers beyond the peak in which temporaries may take turns. The peak is often in the main loop.
constexpr std::uint32_t elbow_room = 4;

struct Request {
    std::size_t index = 0; ///< of the virtual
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

enum class Strategy : std::uint8_t { rotate, tight, largest_first };

/// When each register of one file is taken.
class Packing {
public:
    Packing(const RegisterFile& file, std::span<const Lifetime> physical, std::uint32_t needed)
        : file_(file), taken_(file.count), longest_(file.count), cursor_(file.first),
          limit_(file.first + std::min(needed + elbow_room, file.count)) {
        for (std::size_t unit = 0; unit < physical.size(); ++unit)
            take(unit, physical[unit]);
    }

    std::optional<std::uint32_t> place(const Request& request, bool rotate) {
        std::optional<std::uint32_t> base = rotate ? next_in_turn(request) : std::nullopt;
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

    /// Stays close to the registers that are needed anyway, and in one bank, as changing banks may cost.
    std::optional<std::uint32_t> next_in_turn(const Request& request) const {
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

    std::optional<std::uint32_t> find(const Request& request, std::uint32_t low, std::uint32_t high) const {
        const std::uint32_t step = request.alignment;
        const Lifetime first = request.units.front();
        for (std::uint32_t base = (low + step - 1) / step * step; base + request.count() <= high; base += step)
            if (!longest_[base - file_.first].overlaps(first) && fits(request, base))
                return base;
        return std::nullopt;
    }

    bool fits(const Request& request, std::uint32_t base) const {
        for (std::uint32_t unit = 0; unit < request.count(); ++unit)
            for (const Lifetime taken : taken_[base - file_.first + unit])
                if (taken.overlaps(request.units[unit]))
                    return false;
        return file_.bank == 0 || base % file_.bank + request.count() <= file_.bank;
    }

    const RegisterFile& file_;
    std::vector<SmallVector<Lifetime, 6>> taken_;
    std::vector<Lifetime> longest_; ///< of those, which rules out most places at a glance
    std::uint32_t cursor_;
    std::uint32_t limit_;
};

std::vector<Request> requests_in(Space space, const Kernel& kernel, const Units& units, const Lifetimes& lifetimes) {
    std::vector<Request> requests;
    for (std::size_t index = 0; index < kernel.virtuals.size(); ++index) {
        const VirtualRegister& value = kernel.virtuals[index];
        if (value.space != space)
            continue;
        Request request{index, std::max<std::uint32_t>(value.alignment, 1),
                        std::span(lifetimes.units).subspan(units.of_virtual(index).first, value.count)};
        for (const Lifetime unit : request.units)
            request.whole.cover(unit);
        if (request.whole.empty())
            continue;
        request.temporary = request.whole.last < *std::ranges::upper_bound(lifetimes.block_starts, request.whole.first);
        requests.push_back(request);
    }
    return requests;
}

Peak find_peak(std::span<const Request> requests, std::span<const Lifetime> physical, std::uint32_t positions) {
    std::vector<int> change(positions + 1);
    const auto add = [&](std::span<const Lifetime> lifetimes) {
        for (const Lifetime lifetime : lifetimes)
            if (!lifetime.empty()) {
                ++change[lifetime.first];
                --change[lifetime.last + 1];
            }
    };
    add(physical);
    for (const Request& request : requests)
        add(request.units);
    Peak peak;
    for (std::uint32_t position = 0, live = 0; position < positions; ++position)
        if (live += change[position]; live > peak.registers)
            peak = {position, live};
    return peak;
}

void sort_requests(std::span<Request> requests, Strategy strategy, Peak peak) {
    for (Request& request : requests) {
        const bool at_peak = request.whole.overlaps({peak.position, peak.position});
        std::uint64_t group = at_peak ? 0 : 1;
        if (strategy == Strategy::largest_first)
            group = 0;
        else if (strategy == Strategy::rotate && request.temporary)
            group = 2;
        const std::uint64_t smallness = std::numeric_limits<std::uint16_t>::max() - request.count();
        request.rank = group << 48U | smallness << 32U | request.whole.first;
    }
    std::ranges::stable_sort(requests, {}, &Request::rank);
}

/// Sets the first register of each virtual that lives in `file`.
void pack(const Kernel& kernel, const RegisterFile& file, const Units& units, const Lifetimes& lifetimes,
          std::span<std::optional<std::uint32_t>> bases) {
    std::vector<Request> requests = requests_in(file.space, kernel, units, lifetimes);
    const auto physical =
        std::span(lifetimes.units).subspan(units.of({file.space, {}, file.first, file.count}).first, file.count);
    const Peak peak = find_peak(requests, physical, lifetimes.block_starts.back());
    if (peak.registers > file.count)
        throw bad_input("{} needs {} {} at once, but has only {}", kernel.name, peak.registers, file.name, file.count);

    for (const Strategy strategy : {Strategy::rotate, Strategy::tight, Strategy::largest_first}) {
        sort_requests(requests, strategy, peak);
        Packing packing(file, physical, peak.registers);
        if (std::ranges::all_of(requests, [&](const Request& request) {
                bases[request.index] = packing.place(request, strategy == Strategy::rotate && request.temporary);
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
