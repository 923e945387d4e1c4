// A matrix instruction's arithmetic. A and B are widened to f32 as tables by k and then x, which is how
// they lie across the lanes. A row of D lies across the lanes too, so nothing is ever transposed.

#include "emulate/product.hpp"

#include <cmath>
#include <limits>

namespace gemmery::amdgpu::emulate {
namespace {

constexpr int tile = 16;
constexpr int max_side = 32;
constexpr int max_elements = 2048; ///< 16x128 or 32x64

/// Calls `body` for each x of one tile, as vector code.
template <typename Body> [[gnu::always_inline]] inline void across(Body body) {
#pragma omp simd
    for (std::ptrdiff_t x = 0; x < tile; ++x)
        body(x);
}

/// `widen` takes a word with the element in its low bits.
template <typename Widen>
[[gnu::always_inline]] inline void unpack(Wave& wave, const Product& product, const Factor& factor, float* table,
                                          Widen widen) {
    const std::ptrdiff_t side = product.side;
    const std::ptrdiff_t lanes = wave.lanes;
    const int run = factor.run;
    const int groups = factor.groups;
    const int bits = factor.bits;
    const int slots = product.depth / groups;
    const u32* registers = wave.registers[factor.reg];
    for (int slot = 0; slot < slots; ++slot) {
        const u32* words = registers + slot * bits / 32 * lanes;
        const u32 shift = slot * bits % 32;
        const bool straddles = shift + bits > 32;
        float* row = table + ((slot & -run) * groups + (slot & (run - 1))) * side;
        for (std::ptrdiff_t lane = 0; lane < groups * side; lane += tile) {
            const u32* from = words + lane;
            float* to = row + (lane & -side) * run + (lane & (side - 1));
            if (straddles) [[unlikely]]
                across([=](std::ptrdiff_t x) { to[x] = widen(from[x] >> shift | from[x + lanes] << (32 - shift)); });
            else
                across([=](std::ptrdiff_t x) { to[x] = widen(from[x] >> shift); });
        }
    }
}

void apply_scales(Wave& wave, const Product& product, const Scales& scales, float* table) {
    for (int block = 0; block * scales.block < product.depth; ++block) {
        const int bit = scales.first_bit + block * scales.bit_step;
        const u32* words = wave.registers[scales.reg + bit / 32];
        const int first_lane = scales.first_lane + block * scales.lane_step;
        for (int first = 0; first < product.side; first += tile) {
            std::array<float, tile> factors;
            for (int x = 0; x < tile; ++x) {
                const u32 word = scales.reg < reg::vector ? *words + scales.constant : words[first_lane + first + x];
                const u32 code = word >> bit % 32 & 0xff;
                factors[x] = scales.format != nullptr ? widen(code, *scales.format) : from_e8m0(code);
            }
            for (int k = block * scales.block; k < (block + 1) * scales.block; ++k)
                across([row = table + k * product.side + first, by = factors.data()](std::ptrdiff_t x) {
                    row[x] *= by[x];
                });
        }
    }
}

void unpack(Wave& wave, const Product& product, const Factor& factor, float* table) {
    const u32 bits = factor.bits;
    switch (factor.element) {
    case Element::f16: unpack(wave, product, factor, table, [](u32 code) { return from_f16(code); }); break;
    case Element::minifloat:
        unpack(wave, product, factor, table, [format = factor.format](u32 code) { return widen(code, format); });
        break;
    case Element::signed_integer:
    case Element::unsigned_integer:
        unpack(wave, product, factor, table,
               [bits, keep = factor.element == Element::signed_integer ? -1 : (1 << bits) - 1](u32 code) {
                   return static_cast<float>(sign_extend(code, bits) & keep);
               });
        break;
    default:
        unpack(wave, product, factor, table,
               [up = 32 - bits, keep = factor.element == Element::xf32 ? ~0U << 13 : ~0U](u32 code) {
                   return float_of(code << up & keep);
               });
    }
    for (int k = 0; (factor.negated[0] || factor.negated[1]) && k < product.depth; ++k)
        for (int x = 0; factor.negated[k % factor.run % 2] && x < product.side; ++x)
            table[k * product.side + x] *= -1;
    if (factor.scales.block != 0)
        apply_scales(wave, product, factor.scales, table);
}

/// The words that hold a row, and the bit at which it starts in them.
std::pair<u32*, u32> locate(Wave& wave, const Accumulator& matrix, Product::Row row) {
    const int bit = row.slot * matrix.slot_bits + matrix.first_bit;
    return {wave.registers[matrix.reg] + bit / 32 * wave.lanes + row.first_lane, bit % 32};
}

/// Copies C's bits, as f32 unless they are integers.
void read_accumulator(Wave& wave, const Product& product, u32* table) {
    const Accumulator& c = product.c;
    const u32 keep = c.absolute ? ~f32_sign : ~0U;
    const u32 flip = c.negated ? f32_sign : 0;
    std::array<u32, max_side> uniform;
    if (c.reg < reg::vector)
        uniform.fill(wave.registers.scalar(c.reg) + c.constant);
    for (int i = 0; i < product.side; ++i) {
        const auto place = c.reg < reg::vector ? std::pair(uniform.data(), 0U) : locate(wave, c, product.rows[i]);
        for (int first = 0; first < product.side; first += tile) {
            const u32* from = place.first + first;
            const u32 shift = place.second;
            u32* to = table + i * product.side + first;
            const u32 up = c.element == Element::bf16 ? 16 : 0;
            if (c.element == Element::f16)
                across([=](std::ptrdiff_t x) { to[x] = (bits_of(from_f16(from[x] >> shift)) & keep) ^ flip; });
            else
                across([=](std::ptrdiff_t x) { to[x] = (from[x] >> shift << up & keep) ^ flip; });
        }
    }
}

void write_accumulator(Wave& wave, const Product& product, const u32* table) {
    const Element element = product.d.element;
    for (int i = 0; i < product.side; ++i) {
        const auto place = locate(wave, product.d, product.rows[i]);
        for (int first = 0; first < product.side; first += tile) {
            const u32* from = table + i * product.side + first;
            u32* to = place.first + first;
            const u32 shift = place.second;
            if (element != Element::f16 && element != Element::bf16)
                across([=](std::ptrdiff_t x) { to[x] = from[x]; });
            else
                across([=](std::ptrdiff_t x) {
                    const u32 code = element == Element::f16 ? to_f16(float_of(from[x])) : to_bf16(float_of(from[x]));
                    to[x] = (to[x] & ~(0xffffU << shift)) | code << shift;
                });
        }
    }
}

/// Adds A·B to `sums`, keeping `height` rows of one host vector each in registers.
template <int width, int height>
[[gnu::always_inline]] inline void multiply(int side, int depth, const float* a, const float* b, u32* sums) {
    using Vector [[gnu::vector_size(width * sizeof(float))]] = float;
    for (std::ptrdiff_t i = 0; i < side; i += height)
        for (std::ptrdiff_t j = 0; j < side; j += width) {
            Vector rows[height];
#pragma GCC unroll 16
            for (std::ptrdiff_t r = 0; r < height; ++r)
                std::memcpy(&rows[r], sums + (i + r) * side + j, sizeof(Vector));
            for (std::ptrdiff_t k = 0; k < depth; ++k) {
                Vector column;
                std::memcpy(&column, b + k * side + j, sizeof column);
#pragma GCC unroll 16
                for (std::ptrdiff_t r = 0; r < height; ++r)
                    rows[r] += a[k * side + i + r] * column;
            }
#pragma GCC unroll 16
            for (std::ptrdiff_t r = 0; r < height; ++r)
                std::memcpy(sums + (i + r) * side + j, &rows[r], sizeof(Vector));
        }
}

template <int width, int height> [[gnu::always_inline]] inline void run(Wave& wave, const Product& product) {
    alignas(64) float factors[2][max_elements];
    alignas(64) u32 sums[max_side * max_side];
    alignas(64) u32 exact[max_side * max_side];
#pragma GCC unroll 1
    for (int which = 0; which < 2; ++which)
        unpack(wave, product, which == 0 ? product.a : product.b, factors[which]);
    read_accumulator(wave, product, sums);
    // The sum of one instruction's integer products is below 2^24, so f32 holds it exactly.
    const bool integers = product.d.element == Element::signed_integer;
    const int size = product.side * product.side;
    if (integers)
        std::fill_n(exact, size, 0);
    multiply<width, height>(product.side, product.depth, factors[0], factors[1], integers ? exact : sums);
    for (int first = 0; integers && first < size; first += tile)
        across([sum = sums + first, more = exact + first, saturates = product.saturates](std::ptrdiff_t x) {
            const u32 term = static_cast<i32>(float_of(more[x]));
            const u32 total = sum[x] + term;
            const bool overflows = static_cast<i32>((total ^ sum[x]) & (total ^ term)) < 0;
            sum[x] = saturates & overflows ? 0x7fff'ffff + (term >> 31) : total;
        });
    write_accumulator(wave, product, sums);
}

void run_baseline(Wave& wave, const Product& product) { run<4, 8>(wave, product); }
[[GEMMERY_AVX2, gnu::flatten]] void run_avx2(Wave& wave, const Product& product) { run<8, 8>(wave, product); }
[[GEMMERY_AVX512, gnu::flatten]] void run_avx512(Wave& wave, const Product& product) { run<16, 16>(wave, product); }

/// 16x16x4, with one element of A and B in each lane.
void run_f64(Wave& wave, const Product& product) {
    const auto element = [&](Reg r, int lane) {
        return std::bit_cast<double>(join(wave.registers[r][lane], wave.registers[r + 1][lane]));
    };
    std::array<double, max_lanes> a;
    std::array<double, max_lanes> b;
    for (int lane = 0; lane < max_lanes; ++lane) {
        a[lane] = element(product.a.reg, lane) * (product.a.negated[0] ? -1 : 1);
        b[lane] = element(product.b.reg, lane) * (product.b.negated[0] ? -1 : 1);
    }
    const Accumulator& c = product.c;
    double sums[tile][tile];
    for (int i = 0; i < tile; ++i) {
        for (int j = 0; j < tile; ++j) {
            const double start = c.reg < reg::vector
                                     ? std::bit_cast<double>(wave.registers.pair(c.reg) + c.constant)
                                     : element(c.reg + 2 * product.rows[i].slot, product.rows[i].first_lane + j);
            sums[i][j] = c.negated ? -start : start;
        }
        for (int k = 0; k < product.depth; ++k)
            across([&](std::ptrdiff_t j) { sums[i][j] = std::fma(a[k * tile + i], b[k * tile + j], sums[i][j]); });
    }
    for (int i = 0; i < tile; ++i) {
        u32* low = locate(wave, product.d, product.rows[i]).first;
        for (int j = 0; j < tile; ++j) {
            low[j] = std::bit_cast<u64>(sums[i][j]);
            low[j + wave.lanes] = std::bit_cast<u64>(sums[i][j]) >> 32;
        }
    }
}

} // namespace

ProductFunction product_function(const Product& product, Simd simd) {
    if (product.a.element == Element::f64)
        return Variants<Wave&, const Product&>::of<run_f64>()[simd];
    return simd == Simd::avx512 ? run_avx512 : simd == Simd::avx2 ? run_avx2 : run_baseline;
}

} // namespace gemmery::amdgpu::emulate
