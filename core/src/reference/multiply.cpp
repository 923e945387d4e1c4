// A product of doubles, blocked for the caches.

#include "reference/reference.hpp"

#include <gemmery/core/parallel.hpp>

#include <algorithm>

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

} // namespace

Values multiply(const Values& a, const Values& b, unsigned threads) {
    Values out{.shape = {std::max(a.shape[batch_axis], b.shape[batch_axis]), a.shape[row_axis], b.columns()}};
    const auto [batches, rows, columns] = out.shape;
    out.values.resize(batches * rows * columns);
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
    return out;
}

} // namespace gemmery::reference
