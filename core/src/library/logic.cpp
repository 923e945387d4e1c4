// Tensile's library logic files: a problem type, its solutions, and the winner at each size.

#include "library/source.hpp"

#include <algorithm>
#include <map>

namespace gemmery::library {
namespace {

enum Position : std::uint8_t { architecture = 2, problem_type = 4, solutions, winners = 7 };

/// How the keys start that Tensile derives or keeps for itself. The others are tuning parameters.
constexpr auto derived_prefixes = std::to_array<std::string_view>({"_",
                                                                   "Assigned",
                                                                   "CodeObject",
                                                                   "CUCount",
                                                                   "DirectToLdsA",
                                                                   "DirectToLdsB",
                                                                   "EdgeType",
                                                                   "Enable",
                                                                   "GlobalWriteVectorWidth",
                                                                   "Guarantee",
                                                                   "InternalSupport",
                                                                   "ISA",
                                                                   "Kernel",
                                                                   "LdsBytes",
                                                                   "LdsNum",
                                                                   "LdsOffset",
                                                                   "LocalWriteUseSgpr",
                                                                   "Loop",
                                                                   "LS",
                                                                   "LV",
                                                                   "MacroTile",
                                                                   "MatrixInst",
                                                                   "MFMA_",
                                                                   "MIBlock",
                                                                   "MIInput",
                                                                   "MIOutput",
                                                                   "MIReg",
                                                                   "MIWave",
                                                                   "NoLdsWriteCode",
                                                                   "NoTailLoop",
                                                                   "NumElementsPerThread",
                                                                   "NumGlobalWrite",
                                                                   "NumLoadsA",
                                                                   "NumLoadsB",
                                                                   "NumLoadsPerp",
                                                                   "NumThreads",
                                                                   "Packed",
                                                                   "ProblemType",
                                                                   "Solution",
                                                                   "SubGroup",
                                                                   "ThreadTile",
                                                                   "UnrollMajor",
                                                                   "Valid",
                                                                   "Workspace"});

bool is_tuning(std::string_view key) {
    return key != "WorkGroup" && !key.ends_with("Metadata") &&
           std::ranges::none_of(derived_prefixes, [&](std::string_view prefix) { return key.starts_with(prefix); });
}

/// The nine numbers, of which the file keeps only the first four under that name.
std::string matrix_instruction(const Node& solution) {
    const Node& block = solution.optional("MIBlock");
    if (block.is_off() || solution.optional("MatrixInstruction").is_off())
        return "none";
    std::string numbers;
    for (std::size_t index = 0; index < 5; ++index)
        numbers += block.at(index).text() + ",";
    return numbers + solution["MIWaveTile"].setting() + "," + solution["MIWaveGroup"].setting();
}

std::vector<Setting> settings_of(const Node& solution) {
    std::vector<Setting> settings{{"MatrixInstruction", matrix_instruction(solution)}};
    for (const auto& [key, value] : solution.map())
        if (is_tuning(key))
            settings.push_back({std::string(key), value->setting()});
    return settings;
}

} // namespace

void read_logic(const Node& root, std::span<const std::string> variants, Source& source) {
    source.format = Format::logic;
    if (root.list().size() <= winners || root.at(problem_type).kind() != Node::Kind::map)
        throw bad_input(root.place(), "a Tensile logic file is a list of 8 or more items, the fifth its problem type; "
                                      "this one is something else, or cut short");
    const Node& chip = root.at(architecture);
    source.chip = (chip.kind() == Node::Kind::map ? chip["Architecture"] : chip).text();
    const std::vector<GemmProblem> problems = problems_of(root.at(problem_type), variants, source);

    std::map<std::int64_t, std::size_t> positions;
    for (const Node::Entry& solution : root.at(solutions).list()) {
        const Node& index = solution->optional("SolutionIndex");
        const std::size_t position = source.requests.size();
        positions.try_emplace(index.kind() == Node::Kind::null ? std::ssize(source.requests) : index.integer(),
                              position);
        source.requests.push_back({solution->place(), problems, {Fork{settings_of(*solution)}}});
    }
    for (const Node::Entry& row : root.at(winners).list()) {
        const Node& winner = row->at(1).at(0);
        const auto position = positions.find(winner.integer());
        if (position == positions.end())
            throw bad_input(winner.place(), "there is no solution {}", winner.integer());
        source.requests[position->second].sizes.push_back(size_of(row->at(0)));
    }
}

} // namespace gemmery::library
