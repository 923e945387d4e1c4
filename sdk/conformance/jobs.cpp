#include "parts.hpp"

#include <gemmery/builder.hpp>
#include <gemmery/core/gemm.hpp>

#include <array>

namespace gemmery::conformance {
namespace {

constexpr std::array gemms{
    "-m 67 -n 45 -k 139 --alpha 2 --beta -1",
    "-m 1 -n 1 -k 1 --transA T",
    "-m 33 -n 70 -k 200 --transB T -r bf16 --ldd 41 --batch_count 2",
    "-m 40 -n 24 -k 0 --beta 2",
    "-m 50 -n 31 -k 77 --transA T --transB T --bias_vector --activation_type gelu",
    "-m 35 -n 18 -k 29 -r f32",
    "-m 35 -n 18 -k 130 --transA T -r i32 --a_type i8 --b_type i8",
    "-m 35 -n 18 -k 260 --transA T --a_type f8 --b_type f8 --scaleA s --scaleB v",
};

Program attention() {
    ProgramBuilder program("attention");
    const TensorId q = program.input("q", {40, 64}, DType::f16);
    const TensorId k = program.input("k", {77, 64}, DType::f16);
    const TensorId v = program.input("v", {77, 64}, DType::f16);
    const TensorId weights = program.softmax(program.mul(program.gemm(q, k, {.b = true}), 0.125));
    program.output(program.gemm(weights, v), "o", DType::f16);
    return program.build();
}

} // namespace

std::vector<Job> sample_jobs(const Target& target) {
    std::vector<Job> jobs{{"attention", attention()}};
    for (const char* flags : gemms)
        jobs.insert(jobs.end() - 1, {flags, make_program(parse_gemm(flags), target)});
    return jobs;
}

} // namespace gemmery::conformance
