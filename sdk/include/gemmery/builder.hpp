#pragma once

#include <gemmery/program.hpp>

#include <cstdint>
#include <source_location>
#include <span>
#include <string>
#include <vector>

namespace gemmery {

/// One to three extents, outermost first, as NumPy writes them.
using Shape = std::vector<std::int64_t>;

/// The extents that the user of a tensor sees.
Shape shape_of(const Tensor& tensor);
/// Such as "[8, 1024]".
std::string to_string(const Shape& shape);

/// Where an error is reported: by default, the line of C++ that made the call.
struct Site {
    Site(std::source_location call = std::source_location::current()) : place{call.file_name(), call.line()} {}
    Site(Place in_file) : place(std::move(in_file)) {}

    Place place;
};

struct Transposes {
    bool a = false;
    bool b = false;
};

/// Builds a Program, and checks shapes and types as it goes. Each operation returns its result,
/// which stays on chip unless it is passed to `output`.
///
///     ProgramBuilder pv("pv");
///     const TensorId p = pv.exp(pv.load("x", {8, 1024}, DType::f16));
///     pv.output(pv.dot(p, pv.ref("v", {1024, 128}, DType::f16)), "o", DType::f16);
///     const Program program = pv.build();
class ProgramBuilder {
public:
    using Id = TensorId;
    using Caller = std::source_location;

    explicit ProgramBuilder(std::string name, Site site = Caller::current());

    /// A packed row-major tensor in memory.
    Id input(std::string name, const Shape& shape, DType type, Site site = Caller::current());
    /// An input with strides of its own, or with sizes that are kernel arguments.
    Id input(Tensor tensor);
    /// Other names for `input`: the planner decides what is loaded whole and what is streamed.
    Id load(std::string name, const Shape& shape, DType type, Site site = Caller::current()) {
        return input(std::move(name), shape, type, std::move(site));
    }
    Id ref(std::string name, const Shape& shape, DType type, Site site = Caller::current()) {
        return input(std::move(name), shape, type, std::move(site));
    }
    /// A kernel argument.
    Id scalar(std::string name, DType type, double value, Site site = Caller::current());
    Id constant(double value, DType type = DType::f32);

    /// Stores a result, packed and row-major.
    Id output(Id result, std::string name, DType type, Site site = Caller::current());
    /// Stores a result as `tensor`, which must have its shape.
    Id output(Id result, Tensor tensor);

    Id gemm(Id a, Id b, Transposes transposes = {}, Site site = Caller::current());
    Id dot(Id a, Id b, Site site = Caller::current()) { return gemm(a, b, {}, std::move(site)); }

    /// The second operand of an elementwise operation: a tensor, broadcast as NumPy does, or a number.
    struct Second {
        Second(Id id) : tensor(id) {}
        Second(double value) : number(value) {}

        std::optional<Id> tensor;
        double number = 0;
    };
    Id add(Id a, Second b, Site site = Caller::current()) { return binary(OpKind::add, a, b, std::move(site)); }
    Id sub(Id a, Second b, Site site = Caller::current()) { return binary(OpKind::sub, a, b, std::move(site)); }
    Id mul(Id a, Second b, Site site = Caller::current()) { return binary(OpKind::mul, a, b, std::move(site)); }
    Id div(Id a, Second b, Site site = Caller::current()) { return binary(OpKind::div, a, b, std::move(site)); }
    Id max(Id a, Second b, Site site = Caller::current()) { return binary(OpKind::max, a, b, std::move(site)); }
    Id min(Id a, Second b, Site site = Caller::current()) { return binary(OpKind::min, a, b, std::move(site)); }
    Id scale(Id a, Second b, Site site = Caller::current()) { return binary(OpKind::scale, a, b, std::move(site)); }

    Id exp(Id a, Site site = Caller::current()) { return unary(OpKind::exp, a, std::move(site)); }
    Id relu(Id a, Site site = Caller::current()) { return unary(OpKind::relu, a, std::move(site)); }
    Id gelu(Id a, Site site = Caller::current()) { return unary(OpKind::gelu, a, std::move(site)); }
    Id silu(Id a, Site site = Caller::current()) { return unary(OpKind::silu, a, std::move(site)); }
    Id cast(Id a, DType type, Site site = Caller::current());
    /// Along the last axis, which is kept with extent 1.
    Id row_max(Id a, Site site = Caller::current()) { return unary(OpKind::row_max, a, std::move(site)); }
    Id row_sum(Id a, Site site = Caller::current()) { return unary(OpKind::row_sum, a, std::move(site)); }
    Id softmax(Id a, Site site = Caller::current()) { return unary(OpKind::softmax, a, std::move(site)); }

    Id unary(OpKind kind, Id a, Site site = Caller::current());
    Id binary(OpKind kind, Id a, Second b, Site site = Caller::current());
    /// Adds any operation, and fills in its `out`.
    Id apply(Op op);
    /// Gives a result the name by which plans and errors call it.
    Id name(Id result, std::string name, const Site& site = Caller::current());

    const Tensor& operator[](Id id) const;
    /// Throws if nothing is stored.
    Program build() const&;
    Program build() &&;

private:
    Id append(Tensor tensor);
    Tensor& result(Id id, const Place& place);
    void claim(const std::string& name, const Place& place, const Tensor* owner = nullptr);
    std::string fresh_name(std::string_view stem) const;

    Program program_;
    Place place_;
};

/// A packed row-major tensor, for `input` or `output`.
Tensor packed_tensor(std::string name, const Shape& shape, DType type, Place place = {});

/// Whether an operation takes `b`.
bool is_binary(OpKind kind);

} // namespace gemmery
