#include "plan/candidate.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace gemmery::amdgpu {
namespace {

Candidate attempt(const ProductRequest& request, const Tuning& tuning, Faults& faults) {
    Candidate candidate{.product = plan_product(request.machine, request.problem, tuning, faults)};
    if (!faults.any()) {
        const int epilogue = evaluation_vgprs(request.epilogue_registers, tuning.matrix->d_layout, 1);
        candidate.resources = resources_of(request.machine.chip, candidate.product, epilogue);
        check_resources(request.machine.chip, candidate.resources, faults);
    }
    return candidate;
}

bool is_direct(const Tuning& tuning) { return tuning.direct[0] || tuning.direct[1]; }

/// Takes one step towards needing less. False if nothing is left to give up.
bool economise(const ProductRequest& request, const Resources& needed, Tuning& tuning) {
    const Choices& choices = request.choices;
    if (needed.lds_bytes > request.machine.chip.lds.bytes) {
        if (tuning.buffers == 1 || choices.single_buffer)
            return false;
        tuning.buffers = 1;
        if (!choices.direct_to_lds)
            tuning.direct = {};
        else if (is_direct(tuning) && !choices.global_prefetch)
            tuning.global_prefetch = 0;
        return true;
    }
    if (tuning.local_prefetch == 0 || choices.local_prefetch)
        return false;
    tuning.local_prefetch = 0;
    return true;
}

bool single_buffer_is_better(const Machine& machine, const Candidate& candidate) {
    const Chip& chip = machine.chip;
    Resources halved = candidate.resources;
    halved.lds_bytes /= 2;
    const int workgroups = candidate.resources.workgroups_per_unit(chip);
    return workgroups * halved.waves < machine.enough_waves * chip.device.simds_per_unit &&
           halved.workgroups_per_unit(chip) > workgroups;
}

} // namespace

std::vector<const MatrixInstruction*> usable_instructions(const ProductRequest& request) {
    const ProductProblem& problem = request.problem;
    const std::optional<MatrixShape>& shape = request.choices.matrix;
    const Chip& chip = request.machine.chip;
    std::vector<const MatrixInstruction*> usable;
    std::vector<std::string> others;
    for (const MatrixInstruction& matrix : chip.matrix) {
        if (!problem.fits(matrix))
            continue;
        if (!shape || (shape->m == matrix.m && shape->n == matrix.n && shape->k == matrix.k && shape->blocks == 1 &&
                       shape->blocks_along_m == 1))
            usable.push_back(&matrix);
        else
            others.push_back(fmt::format("{},{},{},1,1", matrix.m, matrix.n, matrix.k));
    }
    Faults faults(Faults::Detail::explain);
    if (usable.empty() && others.empty())
        faults.add("DataType", "{} has no {}matrix instruction for {} by {} into {}", chip.processor,
                   problem.scaled() ? "block-scaled " : "", name_of(problem.sides[0].type),
                   name_of(problem.sides[1].type), name_of(problem.accumulator));
    else if (usable.empty())
        faults.add("MatrixInstruction",
                   "{} has no instruction {},{},{},{},{} for {}; MatrixInstruction can start with {}", chip.processor,
                   shape->m, shape->n, shape->k, shape->blocks, shape->blocks_along_m, name_of(problem.sides[0].type),
                   fmt::join(others, " or "));
    faults.refuse_if_any();
    return usable;
}

Tuning preferred_tuning(const ProductRequest& request, const MatrixInstruction& matrix, const Tiling& tiling,
                        int depth) {
    const Choices& choices = request.choices;
    const bool can_run_ahead = choices.direct_to_lds != 1 || choices.single_buffer != 1;
    Tuning tuning{.matrix = &matrix,
                  .tiling = tiling,
                  .depth = depth,
                  .global_prefetch = choices.global_prefetch.value_or(can_run_ahead ? 2 : 0),
                  .local_prefetch = choices.local_prefetch.value_or(1),
                  .buffers = choices.single_buffer == 1 ? 1 : 2,
                  .splits = choices.splits.value_or(1)};
    for (int side = 0; side < 2; ++side) {
        const std::optional<StreamSource>& source = request.problem.sides[side].stream;
        if (!source)
            continue;
        const int width = (source->letter == 'A' ? choices.vector_width_a : choices.vector_width_b).value_or(0);
        tuning.vector_width[side] = width;
        if (!request.problem.from_memory())
            continue;
        // Left open, a direct load is taken only where it is as wide as a load to registers, and where the
        // kernel will not have to fall back on the careful way.
        const int wide = 8 * LdsLayout::granule / source->bits;
        const int line = source->k_contiguous ? depth : tiling.extent(side);
        Faults unwanted(Faults::Detail::count);
        tuning.direct[side] =
            choices.direct_to_lds.value_or(tuning.buffers == 2 && (width == 0 || width == wide) && line % wide == 0 &&
                                           source->line_alignment >= request.machine.direct.alignment &&
                                           direct_to_lds_doable(request.machine, *source, wide, unwanted)) != 0;
    }
    return tuning;
}

std::optional<Candidate> fit(const ProductRequest& request, Tuning tuning, Faults& faults) {
    const Faults none = faults;
    Candidate candidate = attempt(request, tuning, faults);
    while (faults.any()) {
        if (!economise(request, candidate.resources, tuning))
            return std::nullopt;
        faults = none;
        candidate = attempt(request, tuning, faults);
    }
    if (tuning.buffers == 2 && !request.choices.single_buffer && !is_direct(tuning) &&
        single_buffer_is_better(request.machine, candidate)) {
        tuning.buffers = 1;
        candidate = attempt(request, tuning, faults);
    }
    return candidate;
}

} // namespace gemmery::amdgpu
