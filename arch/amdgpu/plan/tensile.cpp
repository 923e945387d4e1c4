#include "plan/tensile.hpp"

#include <algorithm>

namespace gemmery::amdgpu {

Value derive_tensile_parameters(const MatrixShape& shape, const MatrixInstruction& family, int wave_size,
                                int local_splits) {
    const auto& [m, n, k, blocks, blocks_along_m, fragments, waves] = shape;
    const int wave_count = waves[0] * waves[1];
    const int block0 = std::min(blocks_along_m * waves[0], blocks);
    const int block1 = blocks / block0;
    const int group0 = std::min(blocks_along_m * waves[0] / block0, wave_count);
    const int group1 = wave_count / group0;
    const int output_width = family.d_layout.run;
    const bool lanes_repeat = family.a_layout.groups == 1;
    // A 4x4 instruction spreads its blocks over the lanes, not over a lane's registers.
    const bool tiny = m == 4;
    const int threads0 = m * blocks_along_m * waves[0];

    const auto list = [](std::initializer_list<int> numbers) { return Value::list(numbers); };
    return Value::table({
        {"MatrixInstruction", list({m, n, k, blocks, blocks_along_m, fragments[0], fragments[1], waves[0], waves[1]})},
        {"MIBlock", list({m, n, k, blocks, block0, block1})},
        {"MIWaveGroup", list({group0, group1})},
        {"MIWaveTile", Value::list(fragments)},
        {"MacroTile0", m * block0 * fragments[0] * group0},
        {"MacroTile1", n * block1 * fragments[1] * group1},
        {"ThreadTile0", tiny ? output_width * fragments[0] : block0 * fragments[0] * m * n / wave_size},
        {"ThreadTile1", tiny ? fragments[1] : block1 * fragments[1]},
        {"SubGroup0", tiny ? group0 * m * block0 / output_width : group0 * wave_size / n},
        {"SubGroup1", tiny ? group1 * n * block1 : group1 * n},
        {"WorkGroup", list({threads0, wave_count * wave_size / threads0, local_splits})},
        {"NumThreads", wave_count * wave_size * local_splits},
        {"MIInputPerThread", lanes_repeat ? k : m * k * blocks / wave_size},
        {"MIOutputVectorWidth", output_width},
        {"WavefrontSize", wave_size},
    });
}

} // namespace gemmery::amdgpu
