// A composite returns its output handle, whose space decides whether a tile is written back.

#include "pe/pe_support.hpp"

namespace gemmery::pe {
namespace {

struct Operands {
    Context context{test::machine().scratch};
    Handle a = context.ref(0x1000, {8, 16}, DType::f16);
    Handle b = context.ref(0x2000, {16, 8}, DType::f16);
};

std::vector<StageType> stages_with_output(const Handle& out) {
    const Operation product{.kind = OpKind::gemm,
                            .out = out,
                            .a = Handle::matrix(MemorySpace::tcm, 0x1000, {64, 64}, DType::f16),
                            .b = Handle::matrix(MemorySpace::hbm, 0x2000, {64, 64}, DType::f16)};
    const auto tiles = Tiler({&product, 1}, {.m = 64, .n = 64, .k = 64}, test::machine().scratch).tiles();
    REQUIRE(tiles.size() == 1);
    std::vector<StageType> types;
    for (const Stage& stage : tiles[0].stages)
        types.push_back(stage.type);
    return types;
}

} // namespace

TEST_SUITE_BEGIN("kernbench-pe");

TEST_CASE_FIXTURE(Operands, "ref gives a handle in HBM") {
    CHECK(context.ref(0x1000, {4, 4}, DType::f16).space == MemorySpace::hbm);
}

TEST_CASE_FIXTURE(Operands, "a composite without an output gets scratch for one") {
    const Handle out = context.composite({.kind = OpKind::gemm, .a = a, .b = b});
    CHECK(out.space == MemorySpace::tcm);
    CHECK(out.address >= 0x200000);
    CHECK(out.shape() == Shape{8, 8});
}

TEST_CASE_FIXTURE(Operands, "a composite returns the output that it was given") {
    const Handle out = Handle::matrix(MemorySpace::tcm, 0x5000, {8, 8}, DType::f16);
    CHECK(out.bytes() == 128);
    CHECK(out.pinned());
    CHECK(context.composite({.kind = OpKind::gemm, .out = out, .a = a, .b = b}) == out);
}

TEST_CASE_FIXTURE(Operands, "a composite's result chains into the next operation") {
    const Handle scores = context.composite({.kind = OpKind::gemm, .a = a, .b = b});
    const Handle powers = context.composite({.kind = OpKind::exp, .a = scores});
    CHECK(powers.space == MemorySpace::tcm);
    CHECK(powers.shape() == scores.shape());
    CHECK(context.composites().back().a == scores);
    CHECK(context.dot(powers, a).shape() == Shape{8, 16});
    CHECK_THROWS_AS(context.dot(powers, b), Error);
}

TEST_CASE_FIXTURE(Operands, "wait takes a tensor handle") {
    CHECK_NOTHROW(context.wait(context.composite({.kind = OpKind::gemm, .a = a, .b = b})));
    CHECK_THROWS_AS(context.wait(context.allocate({8, 8}, DType::f16)), Error);
}

TEST_CASE("the output's space decides the DMA write") {
    using enum StageType;
    CHECK(stages_with_output(Handle::matrix(MemorySpace::tcm, 0x300000, {64, 64}, DType::f16)) ==
          std::vector{dma_read, gemm, store});
    CHECK(stages_with_output(Handle::matrix(MemorySpace::hbm, 0x9000, {64, 64}, DType::f16)) ==
          std::vector{dma_read, gemm, store, dma_write});
}

TEST_SUITE_END();

} // namespace gemmery::pe
