#include "emulate/lds.hpp"

#include <algorithm>

namespace gemmery::amdgpu::emulate {
namespace {

constexpr u32 widest_shift = 4;

/// Repeats each row of a table `times` times, in place.
template <typename T> void repeat_rows(std::vector<T>& table, std::size_t width, std::size_t times) {
    const std::size_t rows = table.size() / width;
    table.resize(table.size() * times);
    for (std::size_t row = rows * times; row-- > 1;)
        for (std::size_t column = 0; column < width; ++column)
            table[row * width + column] = table[(row >> std::countr_zero(times)) * width + column];
}

} // namespace

Lds::Lds(u32 size, int waves) : size_(size), waves_((waves + 3) / 4 * 4), data_(size + 16), undefined_(size + 16) {}

void Lds::reset() {
    shift_ = widest_shift;
    const std::size_t cells = (size_ >> shift_) + 1;
    std::memset(data_.data(), 0, data_.size());
    writes_.assign(cells, never_written);
    reads_.assign(cells * waves_, 0);
    atomics_.clear();
}

void Lds::split(u32 shift) {
    const std::size_t times = std::size_t{1} << (shift_ - shift);
    repeat_rows(writes_, 1, times);
    repeat_rows(reads_, waves_, times);
    repeat_rows(atomics_, waves_, times);
    shift_ = shift;
}

Lds::Outcome Lds::touch(const Access& access, u32 alignment) {
    Outcome outcome;
    if (const u32 shift = std::countr_zero(alignment | access.bytes); shift < shift_)
        split(shift);
    switch (access.kind) {
    case Kind::read: read(access, outcome); break;
    case Kind::write: write(access, outcome); break;
    case Kind::atomic: update(access, outcome); break;
    }
    return outcome;
}

void Lds::read(const Access& access, Outcome& outcome) {
    const u32 shift = shift_;
    const u32 cells = access.bytes >> shift;
    const u32 ticket = access.ticket;
    const std::size_t waves = waves_;
    const Stamp* writes = writes_.data();
    const u32* horizon = access.horizon.data();
    u32* reads = reads_.data() + access.agent / 2;
    for (const int lane : each(access.lanes)) {
        const std::size_t first = access.addresses[lane] >> shift;
        bool unusual = false;
        for (std::size_t cell = first; cell < first + cells; ++cell) {
            unusual |= writes[cell].ticket > horizon[writes[cell].writer];
            reads[cell * waves] = ticket;
        }
        if (unusual) [[unlikely]]
            inspect(access, lane, outcome);
    }
}

void Lds::write(const Access& access, Outcome& outcome) {
    using Four [[gnu::vector_size(16)]] = i32;
    std::array<u32, max_waves> finished{};
    for (std::size_t wave = 0; wave < waves_; ++wave)
        finished[wave] = std::min(access.horizon[agent_of(static_cast<int>(wave), false)], ~0U >> 1);

    const u32 cells = access.bytes >> shift_;
    const std::size_t waves = waves_;
    const bool had_atomics = !atomics_.empty();
    for (const int lane : each(access.lanes)) {
        const std::size_t first = access.addresses[lane] >> shift_;
        Stamp* writes = &writes_[first];
        const u32* reads = &reads_[first * waves];
        bool unusual = had_atomics;
        Four late{};
        for (std::size_t cell = 0; cell < cells; ++cell) {
            unusual |= writes[cell].ticket + 1 > access.horizon[writes[cell].writer & agent_mask] + u64{1};
            for (std::size_t wave = 0; wave < waves; wave += 4)
                late |= load<Four>(reads + cell * waves + wave) > load<Four>(&finished[wave]);
        }
        if (const auto halves = std::bit_cast<std::array<u64, 2>>(late); unusual || (halves[0] | halves[1]) != 0)
            for (u32 cell = 0; cell < cells && !outcome.race; ++cell)
                outcome.race = find_race(access, lane, first + cell);
        const auto writer = static_cast<u8>(access.agent | (has(access.undefined, lane) ? has_undefined : 0));
        std::fill_n(writes, cells, Stamp{access.ticket, writer});
    }
    outcome.undefined = access.undefined;
}

/// Atomics leave their cells on the slow path, with the never-written bits spelt out.
void Lds::update(const Access& access, Outcome& outcome) {
    atomics_.resize(reads_.size());
    for (const int lane : each(access.lanes)) {
        inspect(access, lane, outcome);
        const u32 first = access.addresses[lane] >> shift_;
        for (u32 cell = first; cell < first + (access.bytes >> shift_); ++cell) {
            atomics_[cell * waves_ + access.agent / 2] = access.ticket;
            writes_[cell] = {access.ticket, static_cast<u8>(access.agent | by_atomic | has_undefined)};
        }
    }
    outcome.undefined = access.lanes;
}

/// Looks for a race in what one lane reads, and brings its never-written bits up to date.
void Lds::inspect(const Access& access, int lane, Outcome& outcome) {
    const u32 first = access.addresses[lane] >> shift_;
    for (u32 cell = first; cell < first + (access.bytes >> shift_); ++cell) {
        if (!outcome.race)
            outcome.race = find_race(access, lane, cell);
        const bool fresh = writes_[cell].ticket == never_written.ticket;
        const bool flagged = (writes_[cell].writer & has_undefined) != 0;
        if (fresh || !flagged)
            std::memset(&undefined_[cell << shift_], fresh ? 0xff : 0, std::size_t{1} << shift_);
        if (flagged)
            outcome.undefined |= LaneSet{1} << lane;
    }
}

std::optional<Lds::Race> Lds::find_race(const Access& access, int lane, u32 cell) const {
    const Stamp last = writes_[cell];
    const auto writer = static_cast<Agent>(last.writer & agent_mask);
    const bool same_instruction = writer == access.agent && last.ticket == access.ticket;
    if ((last.writer & by_atomic) == 0 && last.ticket > access.horizon[writer] && !same_instruction)
        return Race{lane, cell << shift_, Kind::write, writer, last.ticket};
    for (const Kind kind : {Kind::read, Kind::atomic}) {
        const std::vector<u32>& tickets = kind == Kind::read ? reads_ : atomics_;
        if (kind == access.kind || tickets.empty())
            continue;
        for (std::size_t wave = 0; wave < waves_; ++wave) {
            const Agent agent = agent_of(static_cast<int>(wave), false);
            if (const u32 ticket = tickets[cell * waves_ + wave]; ticket > access.horizon[agent])
                return Race{lane, cell << shift_, kind, agent, ticket};
        }
    }
    return std::nullopt;
}

} // namespace gemmery::amdgpu::emulate
