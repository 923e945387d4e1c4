// Enumerates tiles, drops those that do not fit, and ranks the rest by the model.

#include "parts.hpp"
#include "plan.hpp"

#include <gemmery/text.hpp>

#include <algorithm>

namespace gemmery::pe {
namespace {

constexpr std::int64_t largest_side = 1 << 24;
constexpr int most_buffers = 4;
constexpr double most_commands = 100'000;

/// What the user has set.
struct Given {
    std::optional<std::int64_t> m, n, k, buffers, pes;
};

Diagnostic fault(std::string_view parameter, std::string message, Place place = {}) {
    return {.place = std::move(place), .message = std::move(message), .rule = std::string(parameter)};
}

bool has_block_scales(const Program& program) {
    return std::ranges::any_of(program.ops, [](const Op& op) { return op.block_scales_a || op.block_scales_b; });
}

Given read_settings(std::span<const Setting> settings, const Machine& machine, const Program& program) {
    std::vector<Diagnostic> faults;
    const auto read = [&](std::string_view name, std::int64_t most, std::int64_t multiple = 1) {
        const auto setting = std::ranges::find(settings, name, &Setting::name);
        if (setting == settings.end())
            return std::optional<std::int64_t>();
        const auto value = parse_number<std::int64_t>(setting->value);
        if (!value || *value < 1 || *value > most)
            faults.push_back(
                fault(name, fmt::format("{} is '{}'; use a whole number from 1 to {}", name, setting->value, most)));
        else if (*value % multiple != 0)
            faults.push_back(fault(name, fmt::format("{} is {}, which would split a block scale; use a multiple of {}",
                                                     name, *value, multiple)));
        return value;
    };
    const Given given{read("TileM", largest_side), read("TileN", largest_side),
                      read("TileK", largest_side, has_block_scales(program) ? scale_block : 1),
                      read("Buffers", most_buffers), read("PEs", machine.pe_count())};
    if (!faults.empty())
        throw Error(Status::bad_input, std::move(faults));
    return given;
}

/// The most rows, columns and depth of any operation.
std::array<std::int64_t, 3> largest_extents(const Program& program) {
    std::array<std::int64_t, 3> most{1, 1, 1};
    for (const Op& op : program.ops) {
        most[0] = std::max(most[0], program[op.out].shape[row_axis].value);
        most[1] = std::max(most[1], program[op.out].shape[column_axis].value);
        if (Operation{.kind = op.kind}.reduces())
            most[2] = std::max(most[2], program[op.a].shape[op.transpose_a ? row_axis : column_axis].value);
    }
    return most;
}

/// Rising sizes from `least`, each cut back so that its last piece of `extent` is nearly full.
std::vector<std::int64_t> sides(std::optional<std::int64_t> given, std::int64_t extent, std::int64_t least) {
    if (given)
        return {*given};
    std::vector<std::int64_t> result;
    for (std::int64_t side = least; result.empty() || (result.back() < extent && side <= largest_side); side *= 2) {
        const std::int64_t even = round_up(ceil_div(extent, ceil_div(extent, side)), least);
        if (result.empty() || even > result.back())
            result.push_back(even);
    }
    return result;
}

struct Candidate {
    Tiling tiling;
    Forecast forecast;
};

class Search {
public:
    Search(const Machine& machine, const Problem& problem, const Given& given)
        : machine_(machine), problem_(problem), given_(given), extents_(largest_extents(problem.program)) {}

    int pes() const { return static_cast<int>(given_.pes.value_or(machine_.pe_count())); }

    /// Best first. Tiles that leave part of the array idle are tried only if no others fit.
    std::vector<Candidate> run() {
        const auto buffers = static_cast<int>(given_.buffers.value_or(2));
        enumerate({machine_.array_rows, machine_.array_columns, scale_block, buffers});
        if (fitting_.empty())
            enumerate(smallest(buffers));
        if (fitting_.empty() && !given_.buffers)
            enumerate(smallest(1));
        if (fitting_.empty())
            throw why_none_fits();
        std::ranges::stable_sort(fitting_, {}, [](const Candidate& candidate) { return candidate.forecast.cycles; });
        return std::move(fitting_);
    }

private:
    Tiling smallest(int buffers) const {
        return {given_.m.value_or(1), given_.n.value_or(1),
                given_.k.value_or(has_block_scales(problem_.program) ? scale_block : 1), buffers};
    }

    Forecast total(const std::vector<Chain>& chains, Tiling tiling) const {
        Forecast sum;
        for (const Chain& chain : chains) {
            const Forecast one = forecast(machine_, chain, tiling, pes(), problem_.arguments.zeros());
            sum.cycles += one.cycles;
            sum.commands = std::max(sum.commands, one.commands);
            sum.scratch_bytes = std::max(sum.scratch_bytes, one.scratch_bytes);
        }
        return sum;
    }

    void enumerate(Tiling least) {
        const auto depths = sides(given_.k, extents_[2], least.k);
        const auto widths = sides(given_.n, extents_[1], least.n);
        for (const std::int64_t m : sides(given_.m, extents_[0], least.m))
            for (const std::int64_t n : widths) {
                // No buffer holds such a tile, and its sizes could overflow.
                if (std::min(m, extents_[0]) * std::min(n, extents_[1]) > machine_.scratch.bytes * 2 &&
                    n != widths.front())
                    break;
                const std::vector<Chain> chains = problem_.chains({m, n}, machine_.scratch);
                for (const std::int64_t k : depths) {
                    const Tiling tiling{m, n, k, least.buffers};
                    const Forecast result = total(chains, tiling);
                    if (result.scratch_bytes > machine_.scratch.bytes)
                        break;
                    fewest_commands_ = std::min(fewest_commands_.value_or(result.commands), result.commands);
                    if (result.commands <= most_commands)
                        fitting_.push_back({tiling, result});
                }
            }
    }

    Error why_none_fits() const {
        const std::array<std::pair<bool, std::string_view>, 4> parameters{{{given_.m.has_value(), "TileM"},
                                                                           {given_.n.has_value(), "TileN"},
                                                                           {given_.k.has_value(), "TileK"},
                                                                           {given_.buffers > 1, "Buffers"}}};
        const auto [message, place] = fewest_commands_ ? too_long() : too_large();
        std::vector<Diagnostic> faults;
        for (const auto& [is_set, name] : parameters)
            if (is_set)
                faults.push_back(
                    fault(name, fmt::format("{}; {} {}, or leave it to be chosen", message,
                                            fewest_commands_ && name != "Buffers" ? "raise" : "lower", name)));
        if (faults.empty())
            faults.push_back(
                fault("scratch", message + "; list an intermediate as an output to send it through memory", place));
        return {Status::bad_input, std::move(faults)};
    }

    std::pair<std::string, Place> too_long() const {
        return {fmt::format("tiles that fit the scratch take {:.0f} commands or more, and a kernel holds {:.0f}",
                            *fewest_commands_, most_commands),
                {}};
    }

    std::pair<std::string, Place> too_large() const {
        const Tiling tiling = smallest(static_cast<int>(given_.buffers.value_or(1)));
        const std::vector<Chain> chains = problem_.chains({tiling.m, tiling.n}, machine_.scratch);
        std::string message =
            fmt::format("a {}x{}x{} tile needs {} bytes of scratch, and a PE has {}", tiling.m, tiling.n, tiling.k,
                        total(chains, tiling).scratch_bytes, machine_.scratch.bytes);
        const Chain& worst =
            *std::ranges::max_element(chains, {}, [](const Chain& c) { return c.context.peak_bytes(); });
        if (!worst.largest_part)
            return {message, {}};
        const Tensor& tensor = problem_.program[worst.largest];
        message += fmt::format(" ({}x{} of '{}' must be on chip at once, in {} bytes)", worst.largest_part.rows(),
                               worst.largest_part.columns(), tensor.name, worst.largest_part.bytes());
        return {message, tensor.place};
    }

    const Machine& machine_;
    const Problem& problem_;
    Given given_;
    std::array<std::int64_t, 3> extents_;
    std::vector<Candidate> fitting_;
    std::optional<double> fewest_commands_; ///< of the tiles that fit the scratch
};

class PePlanner final : public Planner {
public:
    explicit PePlanner(const Machine& machine) : machine_(machine) {}

    std::span<const Parameter> parameters() const override { return parameters_; }

    std::unique_ptr<Plan> plan(const Program& program, std::span<const Setting> settings) const override {
        return std::move(rank(program, settings, 1).front());
    }

    std::vector<std::unique_ptr<Plan>> rank(const Program& program, std::span<const Setting> settings,
                                            std::size_t count) const override {
        const auto problem = std::make_shared<const Problem>(program);
        Search search(machine_, *problem, read_settings(settings, machine_, program));
        std::vector<std::unique_ptr<Plan>> plans;
        for (const Candidate& candidate : search.run())
            if (plans.size() < count)
                plans.push_back(std::make_unique<PePlan>(machine_, problem, candidate.tiling, search.pes()));
        return plans;
    }

private:
    const Machine& machine_;
    std::vector<Parameter> parameters_{
        {"TileM", {"MacroTile0"}, "rows of a tile"},
        {"TileN", {"MacroTile1"}, "columns of a tile"},
        {"TileK", {"DepthU"}, "depth of one step of a product"},
        {"Buffers", {}, "staging buffers per stream, 1 to 4; 2 overlaps DMA with compute"},
        {"PEs", {}, "how many PEs share the output tiles"},
    };
};

} // namespace

std::unique_ptr<Planner> make_planner(const Machine& machine) { return std::make_unique<PePlanner>(machine); }

} // namespace gemmery::pe
