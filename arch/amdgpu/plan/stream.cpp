#include "plan/stream.hpp"

#include "plan/arithmetic.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>

namespace gemmery::amdgpu {
namespace {

using Turn = StreamPlan::Turn;

constexpr int cache_line = 128;

std::string_view width_parameter(const StreamSource& source) {
    return source.letter == 'A' ? "GlobalReadVectorWidthA" : "GlobalReadVectorWidthB";
}

/// Lines that a lane turns together: enough for its LDS writes to be whole dwords.
int lines_per_block(int bits) { return bits == 16 ? 4 : 32 / std::gcd(bits, 32); }

/// The widest load has 16 bytes, and that of a block to be turned must leave registers for it.
int widest_vector(const StreamPlan& stream) {
    const int bits = stream.source.bits;
    const int bytes = stream.turn == Turn::before_write && bits == 4 ? 4 : 16;
    return std::min(static_cast<int>(std::bit_floor(8U * bytes / bits)), power_of_two_in(stream.line_elements()));
}

int widest_direct_vector(const Machine& machine, const StreamPlan& stream) {
    const int widest = widest_vector(stream);
    for (int vector = widest; vector * stream.source.bits >= 8; vector /= 2)
        if (std::ranges::count(machine.direct.widths, vector * stream.source.bits / 8) != 0 && stream.source.bits != 6)
            return vector;
    return widest;
}

bool is_loadable(int vector, int bits) {
    return std::has_single_bit(static_cast<unsigned>(vector)) &&
           (bits == 6 ? vector == 16 : vector * bits % 8 == 0 && vector * bits <= 128);
}

/// Deals the tile to lanes and waves so that each lane has the fewest loads.
void deal(StreamPlan& stream, int vector, int wave_size, int waves) {
    stream.vector = vector;
    const int chunks = stream.line_elements() / vector;
    // A block that is turned is tall, so its wave is kept narrow.
    const int span = stream.turn == Turn::before_write ? cache_line / 2 : cache_line;
    const int most_across = static_cast<int>(std::bit_floor(static_cast<unsigned>(span / stream.load_bytes())));
    const int across = std::min({power_of_two_in(chunks), most_across, wave_size});
    stream.lanes = {across, wave_size / across};

    const int patches_across = chunks / across;
    const int patches_down = ceil_div(stream.lines(), stream.line_step());
    int fewest = std::numeric_limits<int>::max();
    for (int waves_across = 1; waves_across <= waves; ++waves_across) {
        if (waves % waves_across != 0)
            continue;
        const StreamPlan::Extent loads{ceil_div(patches_across, waves_across),
                                       ceil_div(patches_down, waves / waves_across)};
        if (loads.across * loads.down < fewest) {
            fewest = loads.across * loads.down;
            stream.loads = loads;
            stream.waves = {waves_across, waves / waves_across};
        }
    }
}

/// The widest loads that leave at least half of the lanes something to do.
void choose_vector(StreamPlan& stream, int wave_size, int waves) {
    int vector = widest_vector(stream);
    deal(stream, vector, wave_size, waves);
    const auto wasteful = [&] {
        return stream.covered().across * stream.covered().down > 2 * stream.rows * stream.depth;
    };
    while (wasteful() && stream.load_bytes() > 4 && is_loadable(vector / 2, stream.source.bits))
        deal(stream, vector /= 2, wave_size, waves);
}

/// Gaps that put the lines of one read phase, and the blocks of one write phase, in different banks.
std::array<LdsLayout::Gap, 2> gaps_for(const Chip& chip, const StreamPlan& stream, int row_bytes) {
    const int bank_row = 4 * chip.lds.banks;
    // Where a phase takes half its lanes from the next group of K, that group needs the slots between.
    const auto& phases = chip.lds.wide_read_phases;
    const bool mixes_groups = !phases.empty() && stream.fragment.groups > 1 && phases[0].back() >= stream.fragment.side;
    const int unit = (mixes_groups ? 2 : 1) * LdsLayout::granule;

    std::array<LdsLayout::Gap, 2> gaps{};
    if (bank_row % row_bytes == 0)
        gaps[0] = {bank_row / row_bytes, unit};
    else
        gaps[0] = {1, (3 * unit - row_bytes % (2 * unit)) % (2 * unit)};

    const int slice = bank_row / stream.lanes.across;
    if (stream.turn == Turn::before_write && stream.vector * LdsLayout::granule >= bank_row &&
        slice >= LdsLayout::granule) {
        const int block = stream.vector * row_bytes + stream.vector / gaps[0].lines * gaps[0].bytes;
        gaps[1] = {stream.vector, (3 * slice - block % (2 * slice)) % (2 * slice)};
    }
    return gaps;
}

LdsLayout lay_out(const Chip& chip, const StreamPlan& stream) {
    const auto [elements, lines] = stream.covered();
    const int bits = stream.source.bits;
    const int panel = stream.lanes.across * stream.load_bytes();
    const bool turned = stream.turn == Turn::before_write;
    if (stream.direct || (!turned && bits != 6 && panel >= 4 * LdsLayout::granule && stream.read_bytes >= 8))
        return {.lines = lines, .row_bytes = panel, .panels = elements * bits / 8 / panel, .swizzled = true};
    const int row_bytes = (turned ? lines : elements) * bits / 8;
    return {.lines = turned ? elements : lines, .row_bytes = row_bytes, .gaps = gaps_for(chip, stream, row_bytes)};
}

} // namespace

bool readable_as_stored(const Machine& machine, const StreamSource& source) {
    return source.k_contiguous || (source.bits == 16 && machine.transposing_read);
}

bool direct_to_lds_doable(const Machine& machine, const StreamSource& source, int vector, Faults& faults) {
    const std::vector<int>& widths = machine.direct.widths;
    const int bytes = vector * source.bits / 8;
    const int before = faults.count();
    if (widths.empty())
        faults.add("DirectToLds", "{} cannot load from memory into LDS; set DirectToLds=0", machine.chip.processor);
    else if (std::ranges::find(widths, bytes) == widths.end())
        faults.add(width_parameter(source),
                   "DirectToLds has no load {} bytes wide, which {}={} asks for; the widths are {} bytes, or set "
                   "DirectToLds=0",
                   bytes, width_parameter(source), vector, fmt::join(widths, " and "));
    else if (!readable_as_stored(machine, source))
        faults.add("DirectToLds",
                   "{0} is not contiguous along K and must be turned in registers; transpose {0}, or set DirectToLds=0",
                   source.letter);
    return faults.count() == before;
}

StreamPlan plan_stream(const Machine& machine, const StreamRequest& request, Faults& faults) {
    const StreamSource& source = request.source;
    StreamPlan stream{.source = source,
                      .rows = request.rows,
                      .depth = request.depth,
                      .fragment = request.fragment,
                      .direct = request.direct};
    stream.read_bytes = std::min(LdsLayout::granule, power_of_two_in(request.fragment.run * source.bits / 8));
    if (!readable_as_stored(machine, source)) {
        stream.turn = Turn::before_write;
        stream.block_lines = lines_per_block(source.bits);
    } else if (!source.k_contiguous) {
        stream.turn = Turn::on_read;
        stream.read_bytes = 2 * machine.transposing_read->elements;
    }

    const int vector = request.vector != 0 ? request.vector
                       : request.direct    ? widest_direct_vector(machine, stream)
                                           : widest_vector(stream);
    if (!is_loadable(vector, source.bits) || stream.line_elements() % vector != 0) {
        faults.add(width_parameter(source), "no load takes {} elements of {} from lines of {}; {}={} would work",
                   vector, source.letter, stream.line_elements(), width_parameter(source), widest_vector(stream));
        return stream;
    }
    if (request.direct && !direct_to_lds_doable(machine, source, vector, faults))
        return stream;

    if (request.vector != 0 || request.direct)
        deal(stream, vector, machine.chip.wave_size, request.waves);
    else
        choose_vector(stream, machine.chip.wave_size, request.waves);
    stream.lds = lay_out(machine.chip, stream);
    return stream;
}

void compact(StreamPlan& stream) {
    LdsLayout& lds = stream.lds;
    const int panel = std::min(cache_line, power_of_two_in(lds.row_bytes));
    if (!lds.swizzled && stream.source.bits != 6 && panel >= 4 * LdsLayout::granule)
        lds = {.lines = lds.lines, .row_bytes = panel, .panels = lds.row_bytes / panel, .swizzled = true};
}

int staging_registers(const Machine& machine, const StreamPlan& stream) {
    const int each = stream.load_registers();
    return stream.load_count() * (each > 1 ? round_up(each, machine.chip.registers.vgpr_alignment) : 1);
}

int address_registers(const StreamPlan& stream, int buffers, int fragments) {
    const LdsLayout& lds = stream.lds;
    const FragmentLayout& fragment = stream.fragment;
    const int period = lds.swizzled ? fragment.side : std::max(lds.gaps[0].lines, lds.gaps[1].lines);
    const int line_phases = period / std::gcd(period, fragment.side);

    int reads = std::min(fragments, line_phases);
    if (lds.swizzled && stream.turn == Turn::on_read)
        reads = std::clamp(lds.row_bytes / (2 * fragment.side), 1, fragments);
    else if (lds.swizzled)
        reads = std::max({1, lds.row_bytes / (stream.read_bytes * fragment.groups),
                          std::min(lds.row_bytes, fragment.run * fragment.bits / 8) / stream.read_bytes});

    int writes = std::min(stream.loads.down, period / std::gcd(period, stream.line_step()));
    if (stream.turn == Turn::before_write)
        writes = stream.vector < period ? std::min(stream.loads.across * stream.vector, period) : 1;
    if (lds.swizzled && stream.turn == Turn::before_write)
        writes *= std::clamp(lds.row_bytes / (stream.lanes.down * stream.write_bytes()), 1, stream.loads.down);
    return (reads + (stream.direct ? 0 : writes)) * ceil_div(buffers * lds.bytes(), lds_offset_reach);
}

} // namespace gemmery::amdgpu
