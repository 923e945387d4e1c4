// The product is blocked for the caches, and its bound comes from the norms of rows and columns: by
// Cauchy-Schwarz, the sum of |a||b| is at most the product of the norms, so no second product is needed.

#include "reference/reference.hpp"

#include <gemmery/core/parallel.hpp>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

// ThreadSanitizer cannot run the resolvers that pick a clone.
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#define FOR_EACH_VECTOR_WIDTH __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define FOR_EACH_VECTOR_WIDTH
#endif

namespace gemmery::reference {
namespace {

constexpr std::size_t tile_rows = 6;
constexpr std::size_t tile_columns = 16;
constexpr std::size_t block_rows = 64 * tile_rows;
constexpr std::size_t block_columns = 16 * tile_columns;
constexpr std::size_t block_depth = 256;

using TileRow = std::array<double, tile_columns>;
using Tile = std::array<TileRow, tile_rows>;

FOR_EACH_VECTOR_WIDTH void multiply_tile(const std::array<const double*, tile_rows>& a, const TileRow* b,
                                         std::size_t depth, Tile& out) {
    Tile sum{};
    for (std::size_t k = 0; k < depth; ++k)
#pragma GCC unroll 6
        for (std::size_t i = 0; i < tile_rows; ++i)
#pragma GCC unroll 16
            for (std::size_t j = 0; j < tile_columns; ++j)
                sum[i][j] += a[i][k] * b[k][j];
    out = sum;
}

/// The part of one matrix of the result that one task computes.
struct Block {
    std::size_t batch;
    std::size_t row, rows;
    std::size_t column, columns;
};

/// Adds `depth` terms, from `k` on. B is first copied into strips as wide as a tile.
void add_terms(const Values& a, const Values& b, const Block& block, std::size_t k, std::size_t depth,
               std::vector<TileRow>& strips, Values& out) {
    strips.assign((block.columns + tile_columns - 1) / tile_columns * depth, TileRow{});
    for (std::size_t step = 0; step < depth; ++step)
        for (std::size_t j = 0; j < block.columns; j += tile_columns)
            std::copy_n(&b.values[b.row_start(block.batch, k + step) + block.column + j],
                        std::min(tile_columns, block.columns - j), strips[j / tile_columns * depth + step].begin());

    for (std::size_t i = 0; i < block.rows; i += tile_rows) {
        const std::size_t rows = std::min(tile_rows, block.rows - i);
        std::array<const double*, tile_rows> a_rows{};
        for (std::size_t r = 0; r < tile_rows; ++r)
            a_rows[r] = &a.values[a.row_start(block.batch, block.row + i + std::min(r, rows - 1)) + k];
        for (std::size_t j = 0; j < block.columns; j += tile_columns) {
            Tile tile;
            multiply_tile(a_rows, &strips[j / tile_columns * depth], depth, tile);
            for (std::size_t r = 0; r < rows; ++r) {
                double* sums = &out.values[out.row_start(block.batch, block.row + i + r) + block.column + j];
                std::transform(sums, sums + std::min(tile_columns, block.columns - j), tile[r].begin(), sums,
                               std::plus());
            }
        }
    }
}

void multiply(const Values& a, const Values& b, unsigned threads, Values& out) {
    const auto [batches, rows, columns] = out.shape;
    std::vector<Block> blocks;
    for (std::size_t batch = 0; batch < batches; ++batch)
        for (std::size_t row = 0; row < rows; row += block_rows)
            for (std::size_t column = 0; column < columns; column += block_columns)
                blocks.push_back(
                    {batch, row, std::min(block_rows, rows - row), column, std::min(block_columns, columns - column)});
    parallel_for(blocks.size(), threads, [&](std::size_t index) {
        std::vector<TileRow> strips;
        for (std::size_t k = 0; k < a.columns(); k += block_depth)
            add_terms(a, b, blocks[index], k, std::min(block_depth, a.columns() - k), strips, out);
    });
}

/// The Euclidean norms of a row or a column, and of its bounds.
struct Norms {
    double values = 0;
    double bounds = 0;
};

std::vector<Norms> norms_along(const Values& x, Axis summed) {
    const auto [batches, rows, columns] = x.shape;
    const std::size_t kept = summed == column_axis ? rows : columns;
    std::vector<Norms> norms(batches * kept);
    for (std::size_t batch = 0, at = 0; batch < batches; ++batch)
        for (std::size_t row = 0; row < rows; ++row)
            for (std::size_t column = 0; column < columns; ++column, ++at) {
                Norms& sum = norms[batch * kept + (summed == column_axis ? row : column)];
                sum.values += x.values[at] * x.values[at];
                sum.bounds += x.bound(at) * x.bound(at);
            }
    for (Norms& norm : norms)
        norm = {std::sqrt(norm.values), std::sqrt(norm.bounds)};
    return norms;
}

/// The largest power of two of which every value is a multiple.
double quantum(const Values& x) {
    constexpr int mantissa_bits = std::numeric_limits<double>::digits - 1;
    constexpr int bias = std::numeric_limits<double>::max_exponent - 1;
    int lowest = 2 * bias;
    for (const double value : x.values) {
        const auto bits = std::bit_cast<std::uint64_t>(std::abs(value));
        const int zeros = std::countr_zero(bits | std::uint64_t{1} << mantissa_bits);
        lowest = std::min(lowest, bits == 0 ? lowest : static_cast<int>(bits >> mantissa_bits) + zeros - mantissa_bits);
    }
    return std::ldexp(1, std::min(lowest - bias, bias / 2));
}

void add_bounds(const Values& a, const Values& b, DType compute, const Options& options, Values& out) {
    const auto [batches, rows, columns] = out.shape;
    const double unit = is_integer(compute) ? 0 : unit_roundoff(compute);
    // In f64 the reference rounds as much as the kernel does.
    const double relative = unit * options.roundings(a.columns()) * (compute == DType::f64 ? 2 : 1);
    const double underflow =
        compute == DType::f32 ? static_cast<double>(a.columns()) * std::numeric_limits<float>::min() : 0;
    const double step = quantum(a) * quantum(b);
    const double exact_below = step >= underflow ? step / unit : 0;
    const std::vector<Norms> row_norms = norms_along(a, column_axis);
    const std::vector<Norms> column_norms = norms_along(b, row_axis);
    for (std::size_t batch = 0, at = 0; batch < batches; ++batch)
        for (std::size_t row = 0; row < rows; ++row) {
            const Norms x = row_norms[batch % a.shape[batch_axis] * rows + row];
            const Norms* y = &column_norms[batch % b.shape[batch_axis] * columns];
            for (std::size_t column = 0; column < columns; ++column, ++at, ++y) {
                const double magnitude = (x.values + x.bounds) * (y->values + y->bounds);
                const double inherited = x.bounds * (y->values + y->bounds) + x.values * y->bounds;
                const bool exact = !std::isfinite(out.values[at]) || (inherited == 0 && magnitude < exact_below);
                out.set(at, out.values[at], exact ? 0 : inherited + relative * magnitude + underflow);
            }
        }
}

} // namespace

Values product(const Values& a, const Values& b, DType compute, const Options& options) {
    Values out{.shape = {std::max(a.shape[batch_axis], b.shape[batch_axis]), a.shape[row_axis], b.columns()}};
    out.values.resize(out.shape[batch_axis] * out.shape[row_axis] * out.columns());
    multiply(a, b, options.threads, out);
    add_bounds(a, b, compute, options, out);
    if (is_integer(compute))
        std::ranges::transform(out.values, out.values.begin(), wrapped);
    return out;
}

} // namespace gemmery::reference
