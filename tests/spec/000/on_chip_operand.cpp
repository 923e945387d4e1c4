// A result that is on chip feeds the next product where it lies. Fetching it would be a DMA of a
// scratch address.

#include "pe/pe_support.hpp"

#include <gemmery/builder.hpp>
#include <gemmery/core/run.hpp>

#include <algorithm>

namespace gemmery::pe {

TEST_SUITE_BEGIN("kernbench-pe");

TEST_CASE("a computed operand of a product gets no DMA read, and an HBM one does") {
    const Scratch scratch = test::machine().scratch;
    REQUIRE(scratch.base == 0x200000);
    REQUIRE(scratch.bytes == 1 << 20);
    Context context(scratch);
    const Handle x = context.load(0x1000, {8, 1024}, DType::f16);
    const Handle a = context.exp(x);
    const Handle v = context.ref(0x3000, {1024, 128}, DType::f16);
    const Handle o = context.zeros({8, 128}, DType::f16);
    context.composite({.kind = OpKind::gemm, .out = o, .a = a, .b = v});
    CHECK(a.pinned());
    CHECK_FALSE(v.pinned());

    const auto tiles = Tiler(context.composites().last(1), {.m = 32, .n = 32, .k = 64}, scratch).tiles();
    const auto reads = test::operands_of(tiles, StageType::dma_read);
    CHECK(std::ranges::count(reads, "A") == 0);
    CHECK(std::ranges::count(reads, "B") == (128 / 32) * (1024 / 64));
}

TEST_CASE("the pipeline moves the inputs of exp(x) V once, and exp(x) never") {
    ProgramBuilder pv("pv");
    const TensorId p = pv.exp(pv.load("x", {8, 1024}, DType::f16));
    pv.output(pv.dot(p, pv.ref("v", {1024, 128}, DType::f16)), "o", DType::f16);
    const std::vector<Setting> one_tile{{"TileM", "32"}, {"TileN", "128"}, {"TileK", "64"}};

    const RunResult result = run(test::target(), pv.build(), one_tile);
    CHECK(result.status == Status::ok);
    CHECK(result.traffic.size() == 3);
    CHECK(result.traffic.at("x").read == 8 * 1024 * 2);
    CHECK(result.traffic.at("v").read == 1024 * 128 * 2);
    CHECK(result.traffic.at("o").written == 8 * 128 * 2);
}

TEST_CASE("a scratch address cannot name HBM") {
    Context context(test::machine().scratch);
    const Handle result = context.exp(context.load(0x1000, {8, 16}, DType::f16));
    CHECK((result.physical_address() >> 61 & 1) == 1);
    CHECK_THROWS_WITH_AS(context.ref(result.physical_address(), {8, 16}, DType::f32),
                         doctest::Contains("scratch address"), Error);
}

TEST_CASE("the executor stops at a DMA of a scratch address") {
    for (const std::string source : {"tcm+0x200400", "%x+0x2000000000200400"}) {
        const SourceFile image{"k.s", ".kernel k\n.argument x buffer\nagain:\n"
                                      "dma_read copy tcm+0x200000:f16[8*16 16*1], " +
                                          source + ":f16[8*16 16*1]\nnext again\n"};
        Memory memory;
        memory.allocate("x", 256);
        const Launch launch{.kernel = "k", .arguments = {{.buffer = "x"}}};
        const Execution execution = test::target().executor()->execute(image, launch, memory, {});
        CHECK(execution.status == Status::wrong);
        REQUIRE(execution.findings.size() == 1);
        CHECK(execution.findings[0].rule == "dma-scratch-address");
        CHECK(execution.findings[0].place.line == 4);
    }
}

TEST_SUITE_END();

} // namespace gemmery::pe
