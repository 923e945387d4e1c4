#include "support/errors.hpp"

#include <gemmery/builder.hpp>

using namespace gemmery;
using enum DType;

TEST_CASE("results have NumPy's shapes and stay on chip as f32") {
    ProgramBuilder builder("p");
    const TensorId x = builder.load("x", {3, 8, 16}, f16);
    const TensorId p = builder.exp(builder.sub(x, builder.row_max(x)));
    const TensorId y = builder.add(builder.dot(p, builder.ref("v", {16, 5}, bf16)), builder.input("bias", {5}, f16));
    builder.output(y, "y", f16);
    const Program program = builder.build();
    CHECK(shape_of(program[program.ops[0].out]) == Shape{3, 8, 1});
    CHECK(program[p].dtype == f32);
    CHECK(program.product_types(program.ops[3]) == std::array{bf16, bf16});
    CHECK(shape_of(program[y]) == Shape{3, 8, 5});
    CHECK(program[y].bytes() == 240);
}

TEST_CASE("integers stay integers until a fraction enters") {
    ProgramBuilder builder("p");
    const TensorId x = builder.input("x", {4, 4}, i8);
    CHECK(builder[builder.mul(builder.dot(x, x), 2)].dtype == i32);
    CHECK(builder[builder.mul(x, 0.5)].dtype == f32);
    CHECK(builder[builder.gelu(x)].dtype == f32);
}

TEST_CASE("integers that could wrap compute in f32, unless they are stored as integers or feed a product") {
    ProgramBuilder builder("p");
    const TensorId x = builder.input("x", {4, 4}, i8);
    const TensorId to_float = builder.mul(x, 3);
    const TensorId to_integer = builder.mul(x, 3);
    const TensorId to_product = builder.mul(x, 3);
    const TensorId sum = builder.dot(to_product, x);
    builder.output(builder.relu(to_float), "a", f32);
    builder.output(builder.relu(to_integer), "b", i32);
    builder.output(builder.add(sum, 1), "c", f32);
    const Program program = builder.build();
    CHECK(program[to_float].dtype == f32);
    CHECK(program[to_integer].dtype == i32);
    CHECK(program[to_product].dtype == i32);
    CHECK(program[sum].dtype == i32);
    CHECK(program.compute_type(program.ops.back()) == f32);
}

TEST_CASE("a computed factor never enters a product in 8 bits or as an integer") {
    for (const auto& [stored, expected] :
         {std::pair(f16, f16), {f32, f32}, {f8, bf16}, {i8, bf16}, {f4, bf16}, {i32, f32}}) {
        ProgramBuilder builder("p");
        builder.output(builder.dot(builder.exp(builder.input("x", {4, 4}, f16)), builder.input("w", {4, 4}, stored)),
                       "y", f32);
        const Program program = builder.build();
        CHECK(program.product_types(program.ops[1]) == std::array{expected, expected});
    }
}

TEST_CASE("an error names the operation and the line that asked for it") {
    ProgramBuilder builder("p");
    const TensorId a = builder.input("a", {8, 16}, f16);
    const TensorId b = builder.input("b", {8, 4}, f16);
    const std::string here = fmt::format("builder.cpp:{}: ", __LINE__ + 1);
    const std::string error = test::error_of([&] { builder.gemm(a, b); });
    CHECK_SAYS(error, here + "gemm: 'a' [8, 16] has 16 columns but 'b' [8, 4] has 8 rows");

    CHECK_REFUSED(builder.add(a, b), "add: 'a' [8, 16] and 'b' [8, 4] do not broadcast");
    CHECK_REFUSED(builder.gemm(a, builder.input("i", {16, 2}, i8)), "cast one of them");
    CHECK_REFUSED(builder.gemm(a, builder.input("row", {16}, f16)), "is not a matrix");
    CHECK_REFUSED(builder.input("a", {1}, f16), "already a tensor named 'a'");
    CHECK_REFUSED(builder.input("zero", {0, 4}, f16), "each extent must be from 1");
    CHECK_REFUSED(builder.input("odd", {2, 3}, f4), "whole bytes");
    CHECK_REFUSED(builder.input("vast", {1 << 30, 1 << 30, 1 << 30}, f16), "too large");
    CHECK_REFUSED(builder.input("x\n.end", {1}, f16), "cannot be a name");
    CHECK_REFUSED(builder.output(a, "copy", f16), "copy it with cast");
    CHECK_REFUSED(builder.exp(TensorId{99}), "another program");
    CHECK_REFUSED(builder.build(), "has no output");
}
