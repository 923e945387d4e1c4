#pragma once

// A loop nest as operations on tiles. Nothing here depends on the size of a tile, so one tile program serves
// the whole search.
//
// A value in registers has at most two indices that vary within a workgroup. The kernel's *line* index goes
// across lanes, and is the same throughout. The *run* index goes along each lane's registers: at the top it is
// one of the output's, and inside a loop over tiles it is that loop's. All other indices have one value at a time.

#include "plan/lds_tile.hpp"
#include "plan/quantised.hpp"

#include <gemmery/fusion.hpp>

#include <algorithm>

namespace gemmery::amdgpu {

/// An extent for an index whose range must not be used to prove a check unnecessary.
inline constexpr std::int64_t any_extent = std::int64_t{1} << 31;

/// Which index of a nest plays which part.
struct Mapping {
    IndexId line{};
    IndexId run{};
    /// Two more indices, which stand for the ends of the current loop's range as the kernel finds them.
    IndexId range_first{};
    IndexId range_end{};
    std::optional<IndexId> slice; ///< in a nest that `split` made, which part of the summed index a workgroup takes

    enum class Style : std::uint8_t {
        matrix,         ///< tiles are laid out as a matrix instruction's results
        matrix_nested,  ///< likewise, but each inner product has a loop of its own
        vector,         ///< neighbouring lanes take neighbouring runs
        one_term_a_time ///< likewise, and every loop is serial
    };
    Style style = Style::vector;
    /// A workgroup takes all tiles along `run` in turn, so that what depends only on the line is computed once.
    bool loops_over_run = false;

    bool uses_matrix() const { return style <= Style::matrix_nested; }
};

/// A *map* is elementwise work. This holds only what its cost depends on.
struct Map {
    struct Access {
        TensorId tensor{};
        int bits = 16;
        int width = 1;      ///< as `piece_width` gives it, for the longest run
        int line_block = 1; ///< each aligned block of this many lines reads the same elements
        bool per_run = true;
        bool lines_adjacent = false; ///< in memory
        bool stores = false;
        bool repeats = false; ///< an earlier loop over the row loads the same elements
    };

    double instructions = 0; ///< for each element
    int per_line = 0;        ///< instructions for what does not change along a run
    int live = 0;            ///< registers for each element
    std::vector<Access> accesses;
};

/// One matrix of a product, or the scales of its blocks.
struct MatrixOperand {
    enum class Route : std::uint8_t {
        lds,
        fragments, ///< computed in the instruction's own layout
        results,   ///< computed in the layout of results, since it depends on earlier products or reductions
    };

    NodeId value{};
    DType type = DType::f16; ///< as the instruction takes it
    IndexId rows{};
    IndexId depth{};
    TileSource source;
    Route route = Route::lds;
    int group = 0;
    Checks nonzero;      ///< where one fails, the tile must hold 0
    bool stored = false; ///< it needs no computing: its value is one load, of the instruction's type
    /// The loads of a computed operand are listed only if all of them can be streamed.
    std::vector<TileLoad> loads;
    bool may_stream = false;
    bool may_be_direct = false;
    bool may_skip_lds = false;    ///< its streams could load fragments directly, if no other wave needs the same ones
    bool is_plain_matrix = false; ///< see the function of that name
    std::optional<Quantised> quantised;
    Map map;

    /// The index along which its loads run.
    IndexId contiguous() const { return source.k_contiguous ? depth : rows; }
    TileIndices indices() const {
        return {source.moves_rows ? rows : depth, source.moves_rows ? depth : rows, contiguous(), source.moves_rows};
    }
};

/// Products over the same terms and of the same types. They share their operands' tiles and fragments.
struct ProductGroup {
    struct Member {
        NodeId node{};
        std::array<int, 2> values{}; ///< operands, by axis: along the run, and across lanes
        std::array<int, 2> scales{-1, -1};
    };

    std::array<DType, 2> types{};
    DType sum_type = DType::f32; ///< of the instruction
    bool scaled = false;         ///< by the instruction
    /// If not 0, each block of so many terms is summed apart, and then scaled and added to an f32 result.
    int partial_terms = 0;
    int loop = 0;       ///< the loop over its summed index
    int frame = -1;     ///< the loop whose index is its run index, or -1 for the kernel's
    bool whole = false; ///< one tile has all its terms, and the loop `frame` moves its rows instead
    MatrixOperand::Route line_route = MatrixOperand::Route::lds;
    std::vector<Member> members;
    std::vector<int> operands;

    /// With the line operand in registers, each fragment from LDS is used at once or never.
    bool can_read_on_demand() const { return line_route != MatrixOperand::Route::lds; }
};

struct TileOp {
    /// The pipeliner adds the last five. `advance` moves the streams to the next tile. If a tensor's edge cuts the
    /// loop's last tile, `edge` loads that tile with masks, in place of the first one.
    enum class Kind : std::uint8_t { loop, map, mma, reduce, store, load, lds_write, lds_read, advance, edge };

    Kind kind = Kind::loop;
    /// The number of what it works on: a loop; a group for mma and lds_read; a node for reduce; an operand for map,
    /// load and lds_write.
    int subject = 0;
    int map = -1; ///< for reduce and store
};

/// An online softmax whose terms are `scores * factor`, and are used for nothing but their maximum and their weights.
struct SoftmaxTerms {
    NodeId scores{};
    std::optional<NodeId> factor; ///< the same along a line
    NodeId weights{};
};

struct TileLoop {
    enum class Kind : std::uint8_t {
        tiles,  ///< it takes a tile of its index at a time, which is the run index inside it
        whole,  ///< likewise, but one tile covers the index: it prepares the line operand of an inner product
        output, ///< over the kernel's own run index
        serial, ///< it takes one value at a time, and keeps the run index of its surroundings
    };

    Kind kind = Kind::tiles;
    Loop terms;                 ///< without its inner loops
    std::vector<TileOp> before; ///< what the body needs, but does not change from one iteration to the next
    std::vector<TileOp> body;
    std::vector<int> lds_operands;       ///< the operands whose tiles it loads
    int frame = -1;                      ///< as in ProductGroup
    double expected_terms = 1;           ///< at the sizes that guide the plan; at least 1
    std::optional<SoftmaxTerms> softmax; ///< if it can be rescaled lazily
    bool follows_lines = false;          ///< its range depends on the line
};

/// Groups of lines whose sizes a table gives, such as experts or sequences. No two groups can store the same line,
/// so all of them together have at most `capacity` lines, and a grid of that size serves any table.
struct RaggedLines {
    IndexId group{};
    std::vector<Constraint> where; ///< the conditions that limit a group's lines
    Affine capacity;
};

struct TileProgram {
    Nest nest;
    Mapping mapping;
    std::vector<TileOp> ops;
    std::vector<TileLoop> loops;
    std::vector<ProductGroup> groups;
    std::vector<MatrixOperand> operands;
    std::vector<Map> maps;
    std::optional<RaggedLines> ragged;

    /// How many products of two matrices this mapping computes as plain reductions, which is slow.
    int slow_products = 0;
    double flop = 0;
    double memory_bytes = 0; ///< each byte counted once, however often it is read
    int narrowest_bits = 32; ///< of the tensors that are contiguous along a run
                             /// Whether the stores can take their results through LDS.
    bool can_exchange_results = false;
    /// The longest block that a block reduction combines. One wave must have all of it at once.
    int run_block = 1;
    int store_packing = 1; ///< elements that one lane must hold together, to store whole bytes

    const Node& operator[](NodeId id) const { return nest.expressions[id]; }
    const Affine& extent(IndexId index) const { return nest.expressions[index].extent; }
    IndexId run_of(int frame) const { return frame < 0 ? mapping.run : loops[frame].terms.index; }
    /// The parallel indices that have one value in each workgroup.
    IndexSet batch() const {
        return nest.parallel - mapping.line - mapping.run - (mapping.slice ? IndexSet(*mapping.slice) : IndexSet());
    }
    /// How many values a parallel index has, at the sizes that guide the plan.
    double expected(IndexId index) const;
    /// Whether `split` can divide its summed index among workgroups.
    bool can_split() const { return nest.loops.size() == 1 && !mapping.loops_over_run; }
    bool has_uneven_lines() const {
        return mapping.uses_matrix() && std::ranges::any_of(loops, &TileLoop::follows_lines);
    }
    /// Whether it is one loop of nothing but products.
    bool is_plain_product() const { return loops.size() == 1 && loops[0].body.size() == 1 && groups.size() == 1; }
    /// Whether the operands along this axis can go from memory straight to registers.
    bool can_skip_lds(int axis) const {
        return is_plain_product() && !groups[0].scaled && bits_of(groups[0].types[0]) == bits_of(groups[0].types[1]) &&
               std::ranges::all_of(groups[0].members, [&](const ProductGroup::Member& member) {
                   return operands[member.values[axis]].may_skip_lds;
               });
    }
    /// Whether waves can share the terms of each iteration.
    bool can_split_locally() const { return can_exchange_results && is_plain_product(); }
};

/// Whether the node is a product of two matrices, and not of a matrix and a vector.
bool has_two_matrices(const Expressions& expressions, const Node& node);

/// Empty if the mapping cannot compute the nest. The nest must already have the indices that the mapping names.
std::optional<TileProgram> build_tile_program(const GeneratorFacts& facts, std::span<const Tensor> tensors,
                                              const Nest& nest, const Mapping& mapping);

} // namespace gemmery::amdgpu
