#include <gemmery/builder.hpp>

#include "shapes.hpp"
#include "types.hpp"

#include <gemmery/text.hpp>

#include <fmt/format.h>

#include <algorithm>

namespace gemmery {
namespace {

constexpr std::size_t most_operations = 1024;
constexpr std::size_t longest_name = 128;

/// Names end up in symbols, assembly and C headers, so each must be an identifier in all three.
void check_name(const std::string& name, const Place& place) {
    if (name.empty() || name.size() > longest_name || (name.front() >= '0' && name.front() <= '9') ||
        !std::ranges::all_of(name, is_name_character))
        throw bad_input(place,
                        "{:?} cannot be a name: use up to {} ASCII letters, digits and underscores, no digit first",
                        name, longest_name);
}

Tensor number(std::string name, Tensor::Kind kind, DType type, double value) {
    Tensor tensor{.name = std::move(name), .kind = kind, .dtype = type, .rank = 0, .value = value};
    pack_row_major(tensor);
    return tensor;
}

} // namespace

ProgramBuilder::ProgramBuilder(std::string name, Site site)
    : program_{.name = std::move(name)}, place_(std::move(site.place)) {
    check_name(program_.name, place_);
}

const Tensor& ProgramBuilder::operator[](Id id) const {
    if (static_cast<std::size_t>(id) >= program_.tensors.size())
        throw bad_input(place_, "a tensor of another program is used in '{}'", program_.name);
    return program_[id];
}

void ProgramBuilder::claim(const std::string& name, const Place& place, const Tensor* owner) {
    check_name(name, place);
    const auto holder = std::ranges::find(program_.tensors, name, &Tensor::name);
    if (holder == program_.tensors.end() || &*holder == owner)
        return;
    if (holder->kind != Tensor::Kind::constant)
        throw bad_input(place, "there is already a tensor named '{}', and each is written once", name);
    holder->name = fresh_name("constant");
}

std::string ProgramBuilder::fresh_name(std::string_view stem) const {
    std::string name = fmt::format("{}_{}", stem, program_.tensors.size());
    while (std::ranges::count(program_.tensors, name, &Tensor::name) != 0)
        name += '_';
    return name;
}

TensorId ProgramBuilder::append(Tensor tensor) {
    claim(tensor.name, tensor.place);
    program_.tensors.push_back(std::move(tensor));
    return static_cast<Id>(program_.tensors.size() - 1);
}

Tensor& ProgramBuilder::result(Id id, const Place& place) {
    if ((*this)[id].kind != Tensor::Kind::intermediate)
        throw bad_input(place, "'{}' is not an operation's unstored result; copy it with cast", (*this)[id].name);
    return program_.tensors[static_cast<std::size_t>(id)];
}

TensorId ProgramBuilder::input(std::string name, const Shape& shape, DType type, Site site) {
    return input(packed_tensor(std::move(name), shape, type, std::move(site.place)));
}

TensorId ProgramBuilder::input(Tensor tensor) {
    tensor.kind = Tensor::Kind::input;
    check_layout(tensor);
    return append(std::move(tensor));
}

TensorId ProgramBuilder::scalar(std::string name, DType type, double value, Site site) {
    Tensor tensor = number(std::move(name), Tensor::Kind::scalar, type, value);
    tensor.place = std::move(site.place);
    return append(std::move(tensor));
}

TensorId ProgramBuilder::constant(double value, DType type) {
    return append(number(fresh_name("constant"), Tensor::Kind::constant, type, value));
}

TensorId ProgramBuilder::output(Id result, std::string name, DType type, Site site) {
    return output(result, packed_tensor(std::move(name), shape_of((*this)[result]), type, std::move(site.place)));
}

TensorId ProgramBuilder::output(Id id, Tensor tensor) {
    Tensor& stored = result(id, tensor.place);
    const Op& producer = *program_.producer(id);
    if (!std::ranges::equal(stored.shape, tensor.shape, {}, &Size::value, &Size::value))
        throw bad_input(producer.place, "{}: its result is {}, but the output '{}' is {}", name_of(producer.kind),
                        to_string(shape_of(stored)), tensor.name, to_string(shape_of(tensor)));
    if (std::ranges::any_of(program_.ops, [&](const Op& op) { return op.a == id || op.b == id; }))
        throw bad_input(tensor.place, "make '{}' an output before any operation reads it", tensor.name);
    if (producer.kind == OpKind::cast && stored.dtype != tensor.dtype)
        throw bad_input(producer.place, "cast: its result is {}, but the output '{}' is {}", name_of(stored.dtype),
                        tensor.name, name_of(tensor.dtype));
    claim(tensor.name, tensor.place, &stored);
    tensor.kind = Tensor::Kind::output;
    check_layout(tensor);
    stored = std::move(tensor);
    return id;
}

TensorId ProgramBuilder::name(Id id, std::string name, const Site& site) {
    Tensor& tensor = result(id, site.place);
    claim(name, site.place, &tensor);
    tensor.name = std::move(name);
    return id;
}

TensorId ProgramBuilder::apply(Op op) {
    if (program_.ops.size() == most_operations)
        throw bad_input(op.place, "a program may have at most {} operations", most_operations);
    for (const auto& operand : {std::optional(op.a), op.b, op.block_scales_a, op.block_scales_b})
        if (operand)
            (*this)[*operand];
    Tensor tensor = result_of(program_, op);
    tensor.name = fresh_name(name_of(op.kind));
    op.out = append(std::move(tensor));
    return program_.ops.emplace_back(std::move(op)).out;
}

TensorId ProgramBuilder::gemm(Id a, Id b, Transposes transposes, Site site) {
    return apply(
        {.a = a, .b = b, .transpose_a = transposes.a, .transpose_b = transposes.b, .place = std::move(site.place)});
}

TensorId ProgramBuilder::unary(OpKind kind, Id a, Site site) {
    return apply({.kind = kind, .a = a, .place = std::move(site.place)});
}

TensorId ProgramBuilder::binary(OpKind kind, Id a, Second b, Site site) {
    // A number takes the type in which its partner computes, as far as it can.
    const DType partner = (*this)[a].dtype;
    const bool whole = is_integer(partner) && decode(DType::i32, encode(DType::i32, b.number)) == b.number;
    const DType type = whole ? DType::i32 : partner == DType::f64 ? DType::f64 : DType::f32;
    const Id second = b.tensor ? *b.tensor : constant(b.number, type);
    return apply({.kind = kind, .a = a, .b = second, .place = std::move(site.place)});
}

TensorId ProgramBuilder::cast(Id a, DType type, Site site) {
    const Id id = unary(OpKind::cast, a, std::move(site));
    program_.tensors.back().dtype = type;
    return id;
}

Program ProgramBuilder::build() const& { return ProgramBuilder(*this).build(); }

Program ProgramBuilder::build() && {
    if (std::ranges::count(program_.tensors, Tensor::Kind::output, &Tensor::kind) == 0)
        throw bad_input(place_, "program '{}' has no output", program_.name);
    settle_integer_types(program_);
    return std::move(program_);
}

} // namespace gemmery
