#include "support/errors.hpp"

#include <gemmery/builder.hpp>
#include <gemmery/core/program_file.hpp>

using namespace gemmery;

namespace {

constexpr std::string_view head = R"(name = "p"
[inputs]
x = { shape = [8, 16], dtype = "F16" }
[outputs]
y = { shape = [8, 8], dtype = "bf16" }
[[ops]]
)";

constexpr std::string_view square = "op = 'gemm'\na = 'x'\nb = 'x'\ntranspose_b = true\nout = 'y'";

Program with_ops(std::string_view ops) { return parse_program({"p.toml", fmt::format("{}{}", head, ops)}); }

} // namespace

TEST_CASE("the attention example") {
    const Program program = read_program("configs/programs/attention.toml");
    REQUIRE(program.ops.size() == 4);
    CHECK(program.ops[0].transpose_b);
    CHECK(program[*program.ops[1].b].value == 0.125);
    CHECK(program[program.ops[2].out].name == "p");
    CHECK(shape_of(program[program.ops[2].out]) == Shape{2, 256, 256});
}

TEST_CASE("a file as Windows saves it") {
    std::string text = "\xef\xbb\xbf";
    for (const char c : fmt::format("{}{}", head, square))
        text += c == '\n' ? "\r\n" : c == ' ' ? "\t" : std::string(1, c);
    CHECK(parse_program({"p.toml", text}).tensors.back().dtype == DType::bf16);
}

TEST_CASE("a program's name may be any text") {
    const std::string text = fmt::format("name = \"2 caf\u00e9s\\n.end\"{}{}", head.substr(head.find('\n')), square);
    CHECK(parse_program({"p.toml", text}).name == "_2_caf__s__end");
}

TEST_CASE("a result may have any name that is free") {
    CHECK(with_ops("op='exp'\na='x'\nout='gemm_2'\n[[ops]]\nop='gemm'\na='gemm_2'\nb='x'\ntranspose_b=true\nout='y'")
              .ops.size() == 2);
    CHECK(with_ops("op='mul'\na='x'\nb=2\nout='constant_1'\n[[ops]]\n" + std::string(square)).ops.size() == 2);
}

TEST_CASE("errors name the operation and its line") {
    CHECK_REFUSED(with_ops("op = 'gemm'\na = 'x'\nb = 'x'\nout = 'y'"), "p.toml:7:1: gemm: 'x' [8, 16] has 16 columns");
    CHECK_REFUSED(with_ops("op = 'exp'\na = 'x'\nout = 'y'"),
                  "p.toml:7:1: exp: its result is [8, 16], but the output 'y' is [8, 8]");
    CHECK_REFUSED(with_ops("op = 'sofmax'\na = 'x'\nout = 'y'"), "did you mean 'softmax'?");
    CHECK_REFUSED(with_ops("op = 'exp'\na = 'z'\nout = 'y'"),
                  "p.toml:8:1: exp: 'z' is neither an input nor an earlier result");
    CHECK_REFUSED(with_ops("op = 'exp'\na = 'x'\nb = 2\nout = 'y'"), "p.toml:9:1: unknown key 'b'");
    CHECK_REFUSED(with_ops("op = 'add'\na = 'x'\nout = 'y'"), "missing key 'b'");
    CHECK_REFUSED(with_ops("op = 'exp'\na = 'x'\nout = 'x'"), "each is written once");
    CHECK_REFUSED(with_ops("op = 'cast'\na = 'x'\nout = 'z'"), "give a 'dtype'");
    CHECK_REFUSED(with_ops("op = 'exp'\na = 'x'\nout = 'z'"), "p.toml:5:1: no operation writes the output 'y'");
    CHECK_REFUSED(with_ops("op = "), "p.toml:7:");
    CHECK_REFUSED(read_program("absent.toml"), "absent.toml: cannot read: No such file");
}
