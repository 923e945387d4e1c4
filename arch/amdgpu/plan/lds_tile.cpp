#include "plan/lds_tile.hpp"

#include <gemmery/arithmetic.hpp>

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>

namespace gemmery::amdgpu {
namespace {

using Transpose = LdsTilePlan::Transpose;

constexpr int cache_line = 128;

std::string_view width_parameter(const TileSource& source) {
    return source.tensor_name == 'A' ? "GlobalReadVectorWidthA" : "GlobalReadVectorWidthB";
}

/// Lines that a lane transposes together: enough for its LDS writes to be whole dwords.
int lines_per_block(int bits) { return bits == 16 ? 4 : 32 / std::gcd(bits, 32); }

/// The widest load has 16 bytes, and that of a block to be transposed must leave registers for it.
int widest_vector(const LdsTilePlan& tile) {
    const bool transposed = tile.transpose == Transpose::in_registers;
    const int bits = std::max(tile.source.stored_bits, transposed ? tile.source.bits : 0);
    const int bytes = transposed && bits == 4 ? 4 : 16;
    return std::min({static_cast<int>(std::bit_floor(8U * bytes / bits)), power_of_two_in(tile.line_elements()),
                     tile.source.widest_load});
}

int widest_direct_vector(const GeneratorFacts& facts, const LdsTilePlan& tile) {
    const int widest = widest_vector(tile);
    for (int vector = widest; vector * tile.source.bits >= 8; vector /= 2)
        if (std::ranges::count(facts.direct.widths, vector * tile.source.bits / 8) != 0 && tile.source.bits != 6)
            return vector;
    return widest;
}

bool is_loadable(int vector, int bits) {
    return std::has_single_bit(static_cast<unsigned>(vector)) &&
           (bits == 6 ? vector == 16 : vector * bits % 8 == 0 && vector * bits <= 128);
}

/// Divides the tile among lanes and waves so that each lane has the fewest loads.
void distribute(LdsTilePlan& tile, int vector, int wave_size, const TileRequest& request) {
    const int waves = request.waves;
    tile.vector = vector;
    const int chunks = tile.line_elements() / vector;
    // A block that is transposed is tall, so its wave is kept narrow.
    const int span = tile.source.scales_sums()                   ? 4 * wave_size
                     : tile.transpose == Transpose::in_registers ? cache_line / 2
                                                                 : cache_line;
    int most_across = static_cast<int>(std::bit_floor(static_cast<unsigned>(span / tile.stored_bytes())));
    if (request.page_lines != 0)
        most_across = std::max(most_across, wave_size * tile.block_lines / request.page_lines);
    const int across = std::min({power_of_two_in(chunks), most_across, wave_size});
    tile.lanes = {across, wave_size / across};

    const int patches_across = chunks / across;
    const int patches_down = ceil_div(tile.lines(), tile.line_step());
    int fewest = std::numeric_limits<int>::max();
    for (int waves_across = 1; waves_across <= waves; ++waves_across) {
        if (waves % waves_across != 0)
            continue;
        const LdsTilePlan::Extent loads{ceil_div(patches_across, waves_across),
                                        ceil_div(patches_down, waves / waves_across)};
        if (loads.across * loads.down < fewest) {
            fewest = loads.across * loads.down;
            tile.loads = loads;
            tile.waves = {waves_across, waves / waves_across};
        }
    }
}

/// The widest loads that leave at least half of the lanes something to do. If the vector ALU works on what they load,
/// more than half, since idle lanes take its time too.
void choose_vector(LdsTilePlan& tile, int wave_size, const TileRequest& request) {
    int vector = widest_vector(tile);
    distribute(tile, vector, wave_size, request);
    const bool is_worked_on =
        tile.source.stored_bits < tile.source.bits || (tile.transpose == Transpose::in_registers && request.waves > 4);
    const auto wasteful = [&] {
        return tile.covered().across * tile.covered().down + (is_worked_on ? 1 : 0) > 2 * tile.rows * tile.depth;
    };
    while (wasteful() && std::min(tile.load_bytes(), tile.stored_bytes()) > 4 &&
           is_loadable(vector / 2, tile.source.stored_bits))
        distribute(tile, vector /= 2, wave_size, request);
}

/// Gaps that put the lines of one read phase, and the blocks of one write phase, in different banks.
std::array<LdsLayout::Gap, 2> gaps_for(const Chip& chip, const LdsTilePlan& tile, int row_bytes) {
    const int bank_row = 4 * chip.lds.banks;
    // Where a read phase takes half its lanes from the next group of K, the gaps must leave that group the banks in
    // between.
    const auto& phases = chip.lds.wide_read_phases;
    const bool mixes_groups = !phases.empty() && tile.fragment.groups > 1 && phases[0].back() >= tile.fragment.lines;
    // A read takes a dword of scales from each of up to 32 rows, so half a granule is enough to keep them apart.
    if (tile.source.k_per_element > 1 && tile.transpose == Transpose::none && row_bytes == LdsLayout::granule &&
        tile.fragment.groups == 1)
        return {{{bank_row / row_bytes, LdsLayout::granule / 2}}};
    // Where reads and writes both take half a granule, each row of a phase needs only that.
    const bool in_halves = tile.transpose == Transpose::in_registers && tile.write_bytes() == tile.read_bytes &&
                           2 * tile.read_bytes == LdsLayout::granule &&
                           tile.fragment.lines * tile.read_bytes >= bank_row;
    const int unit = in_halves ? tile.read_bytes
                               : (mixes_groups || tile.transpose == Transpose::on_read ? 2 : 1) * LdsLayout::granule;

    std::array<LdsLayout::Gap, 2> gaps{};
    if (bank_row % row_bytes == 0)
        gaps[0] = {bank_row / row_bytes, unit};
    else
        gaps[0] = {1, (3 * unit - row_bytes % (2 * unit)) % (2 * unit)};

    const int slice = bank_row / tile.lanes.across;
    if (tile.transpose == Transpose::in_registers && !in_halves && tile.vector * LdsLayout::granule >= bank_row &&
        slice >= LdsLayout::granule) {
        const int block = tile.vector * row_bytes + tile.vector / gaps[0].lines * gaps[0].bytes;
        gaps[1] = {tile.vector, (3 * slice - block % (2 * slice)) % (2 * slice)};
    }
    return gaps;
}

LdsLayout lay_out(const Chip& chip, const LdsTilePlan& tile, bool padded) {
    const auto [elements, lines] = tile.covered();
    const int bits = tile.source.bits;
    const int panel = tile.lanes.across * tile.load_bytes();
    const bool transposed = tile.transpose == Transpose::in_registers;
    if (tile.source.scales_sums())
        return {.lines = lines, .row_bytes = 4 * elements};
    if (tile.direct || (!padded && !transposed && bits != 6 && panel >= 4 * LdsLayout::granule && tile.read_bytes >= 8))
        return {.lines = lines, .row_bytes = panel, .panels = elements * bits / 8 / panel, .swizzled = true};
    const int row_bytes = (transposed ? lines : elements) * bits / 8;
    return {.lines = transposed ? elements : lines, .row_bytes = row_bytes, .gaps = gaps_for(chip, tile, row_bytes)};
}

/// How many lanes along a line can write to LDS together without a bank conflict.
int neighbours_for(const Chip& chip, const LdsTilePlan& tile) {
    const int bank_row = 4 * chip.lds.banks;
    const int step = tile.transpose == Transpose::in_registers ? tile.lds.line_start(tile.vector) : tile.load_bytes();
    return tile.direct || tile.source.scales_sums() || (tile.transpose == Transpose::in_registers && tile.lds.swizzled)
               ? tile.lanes.across
               : std::min(tile.lanes.across, bank_row / std::gcd(step, bank_row));
}

/// A tensor load pads LDS after every so many bytes, which must be a power of two. Each wave takes whole lines.
void try_tensor_load(const GeneratorFacts& facts, const TileRequest& request, LdsTilePlan& tile) {
    constexpr int longest_interval = 1024;
    const int row_bytes = tile.line_elements() * tile.source.bits / 8;
    const LdsLayout padded{
        .lines = tile.lines(), .row_bytes = row_bytes, .gaps = gaps_for(facts.chip, tile, row_bytes)};
    const auto [elements, lines] = tile.covered();
    if (std::has_single_bit<unsigned>(row_bytes) && row_bytes <= longest_interval && elements == tile.line_elements() &&
        lines == tile.lines() && tile.waves.across == 1 && lines / request.waves % padded.gaps[0].lines == 0) {
        tile.by_tensor_load = true;
        tile.lds = padded;
    }
}

} // namespace

std::optional<int> lines_per_stream(const TileLoad& load, const LdsTilePlan& tile) {
    constexpr int most_streams = 4;
    if (load.per_element && !is_loadable(tile.vector, load.bits))
        return std::nullopt;
    const int covered = tile.moves_down() ? tile.covered().down : tile.covered().across;
    if (load.is_even(tile.step()) || (load.block != 0 && load.block % tile.step() == 0 && covered == tile.step()))
        return 0;
    const int wave_lines = tile.loads.down * tile.line_step();
    const int lines = std::gcd(std::gcd(wave_lines, tile.step()), static_cast<int>(load.block));
    if (load.block != 0 && tile.moves_down() && lines % tile.line_step() == 0 && wave_lines / lines <= most_streams)
        return lines;
    return std::nullopt;
}

bool readable_as_stored(const GeneratorFacts& facts, const TileSource& source) {
    return source.k_contiguous || source.scales_sums() || (source.bits == 16 && facts.transposing_read);
}

bool direct_to_lds_doable(const GeneratorFacts& facts, const TileSource& source, int vector, Faults& faults) {
    const std::vector<int>& widths = facts.direct.widths;
    const int bytes = vector * source.bits / 8;
    const int before = faults.count();
    if (widths.empty())
        faults.add("DirectToLds", "{} cannot load from memory into LDS; set DirectToLds=0", facts.chip.processor);
    else if (std::ranges::find(widths, bytes) == widths.end())
        faults.add(width_parameter(source),
                   "DirectToLds has no load {} bytes wide, which {}={} asks for; the widths are {} bytes, or set "
                   "DirectToLds=0",
                   bytes, width_parameter(source), vector, fmt::join(widths, " and "));
    else if (!readable_as_stored(facts, source))
        faults.add(
            "DirectToLds",
            "{0} is not contiguous along K and must be transposed in registers; transpose {0}, or set DirectToLds=0",
            source.tensor_name);
    return faults.count() == before;
}

LdsTilePlan plan_lds_tile(const GeneratorFacts& facts, const TileRequest& request, Faults& faults) {
    const TileSource& source = request.source;
    LdsTilePlan tile{.source = source,
                     .rows = request.rows,
                     .depth = request.depth,
                     .fragment = request.fragment,
                     .direct = request.direct};
    tile.read_bytes = std::min(LdsLayout::granule, power_of_two_in(request.fragment.run * source.bits / 8));
    if (!readable_as_stored(facts, source)) {
        tile.transpose = Transpose::in_registers;
        tile.block_lines = lines_per_block(source.bits);
    } else if (!source.k_contiguous && !source.scales_sums()) {
        tile.transpose = Transpose::on_read;
        tile.read_bytes = 2 * facts.transposing_read->elements;
    }

    const int vector = request.vector != 0 ? request.vector
                       : request.direct    ? widest_direct_vector(facts, tile)
                                           : widest_vector(tile);
    if (!is_loadable(vector, source.stored_bits) || vector * source.bits % 8 != 0 ||
        tile.line_elements() % vector != 0 || vector > source.widest_load) {
        faults.add(width_parameter(source), "no load takes {} elements of {} from lines of {}; {}={} would work",
                   vector, source.tensor_name, tile.line_elements(), width_parameter(source), widest_vector(tile));
        return tile;
    }
    if (request.direct && !direct_to_lds_doable(facts, source, vector, faults))
        return tile;

    if (request.vector != 0 || request.direct)
        distribute(tile, vector, facts.chip.wave_size, request);
    else
        choose_vector(tile, facts.chip.wave_size, request);
    tile.lds = lay_out(facts.chip, tile, request.padded);
    tile.neighbours = neighbours_for(facts.chip, tile);
    if (request.direct && request.may_use_tensor_load)
        try_tensor_load(facts, request, tile);
    return tile;
}

LdsTilePlan plan_register_tile(const TileRequest& request, int fragments, int steps, Faults& faults) {
    const FragmentLayout& fragment = request.fragment;
    LdsTilePlan tile{.source = request.source,
                     .rows = request.rows,
                     .depth = request.depth,
                     .fragment = fragment,
                     .streamed = true,
                     .to_registers = true};
    tile.vector = std::min(widest_vector(tile), fragment.run);
    tile.lanes = {fragment.groups, fragment.lines};
    tile.loads = {steps * fragment.slots() / tile.vector, fragments};
    tile.waves = {request.depth / (steps * fragment.depth), request.rows / (fragments * fragment.lines)};
    if (request.vector != 0 && request.vector != tile.vector)
        faults.add(width_parameter(tile.source), "a fragment of {} is loaded {} elements at a time; leave {} out",
                   tile.source.tensor_name, tile.vector, width_parameter(tile.source));
    return tile;
}

void compact(LdsTilePlan& tile) {
    LdsLayout& lds = tile.lds;
    const int panel = std::min(cache_line, power_of_two_in(lds.row_bytes));
    if (tile.is_in_lds() && !lds.swizzled && !tile.direct && !tile.source.scales_sums() && tile.source.bits != 6 &&
        panel >= 4 * LdsLayout::granule)
        lds = {.lines = lds.lines, .row_bytes = panel, .panels = lds.row_bytes / panel, .swizzled = true};
}

int staging_registers(const GeneratorFacts& facts, const LdsTilePlan& tile) {
    const int each = tile.load_registers();
    return tile.load_count() * (each > 1 ? round_up(each, facts.chip.registers.vgpr_alignment) : 1);
}

int address_registers(const LdsTilePlan& tile, int buffers, int fragments) {
    const LdsLayout& lds = tile.lds;
    const FragmentLayout& fragment = tile.fragment;
    const int period = lds.swizzled ? fragment.lines : std::max(lds.gaps[0].lines, lds.gaps[1].lines);
    const int line_phases = period / std::gcd(period, fragment.lines);

    int reads = std::min(fragments, line_phases);
    if (lds.swizzled && tile.transpose == Transpose::on_read)
        reads = std::clamp(lds.row_bytes / (2 * fragment.lines), 1, fragments);
    else if (lds.swizzled)
        reads = std::max({1, lds.row_bytes / (tile.read_bytes * fragment.groups),
                          std::min(lds.row_bytes, fragment.run * fragment.bits / 8) / tile.read_bytes});

    int writes = std::min(tile.loads.down, period / std::gcd(period, tile.line_step()));
    if (tile.transpose == Transpose::in_registers)
        writes = tile.vector < period ? std::min(tile.loads.across * tile.vector, period) : 1;
    if (lds.swizzled && tile.transpose == Transpose::in_registers)
        writes *= std::clamp(lds.row_bytes / (tile.lanes.down * tile.write_bytes()), 1, tile.loads.down);
    writes *= lds.swizzled ? ceil_div(tile.write_bytes(), LdsLayout::granule) : 1;
    return (reads + (tile.direct ? 0 : writes)) * ceil_div(buffers * lds.bytes(), lds_offset_reach);
}

} // namespace gemmery::amdgpu
