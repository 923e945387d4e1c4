#include "lower/strip.hpp"

#include "lower/elementwise.hpp"
#include "plan/arithmetic.hpp"

#include <numeric>

namespace gemmery::amdgpu {
namespace {

/// Moves a lane's elements of a strip between registers and a tensor: in wide pieces where the
/// strip is contiguous and inside the tensor, and otherwise one by one.
class StripMover {
public:
    StripMover(Context& context, TensorId id, const Strip& strip, const Int& line, const CachePolicy& cache)
        : emit_(context.emit), strip_(strip), view_(context.view(id)), extent_(context.extent(id, strip.run_axis)),
          first_(strip.first(context)), address_(view_.address(emit_, strip.run_axis, first_, line)),
          bytes_(bits_of(view_.tensor->dtype) / 8), cache_(cache) {}

    /// The elements, each in the low bits of its own registers.
    std::vector<Range> load(const Wide& displaced) {
        const int words = ceil_div(bytes_, 4);
        std::vector<Range> pieces;
        std::vector<Range> elements;
        for (int element = 0; element < strip_.elements(); ++element) {
            if (element % piece_elements() == 0)
                pieces.push_back(emit_.vgprs(bytes_ >= 4 ? piece_elements() * words : 1));
            const int index = element % piece_elements();
            elements.push_back(bytes_ >= 4 ? pieces.back().slice(index * words, words) : emit_.vgprs());
        }
        const Wide address = advance(emit_, address_, 1, displaced);
        either_way([&] { load_wide(address, pieces, elements); },
                   [&] {
                       for (const Range element : elements)
                           emit_.move(element, 0);
                       one_by_one([&](int element) {
                           access(address, element, {.bytes = bytes_, .result = elements[element]});
                       });
                   });
        return elements;
    }

    void store(const Values& values, const Int& line_extent) {
        const std::vector<Source> all = values.spread(strip_.elements());
        std::vector<Range> pieces;
        for (int element = 0; element < strip_.elements(); element += piece_elements()) {
            pieces.push_back(emit_.vgprs(ceil_div(piece_bytes(), 4)));
            pack(emit_, pieces.back(), std::span(all).subspan(element, piece_elements()), values.type,
                 view_.tensor->dtype);
        }
        const auto store = [&](int element, int bytes, Range data) {
            access(address_, element, {.kind = GlobalAccess::Kind::store, .bytes = bytes, .data = data});
        };
        keep_lanes_below(emit_, strip_.line, line_extent);
        either_way(
            [&] {
                for (int piece = 0; piece < std::ssize(pieces); ++piece)
                    store(piece * piece_elements(), piece_bytes(), pieces[piece]);
                all_lanes(emit_);
            },
            [&] {
                one_by_one([&](int element) {
                    const int byte = element % piece_elements() * bytes_;
                    const Range data = pieces[element / piece_elements()].slice(byte / 4, ceil_div(bytes_, 4));
                    store(element, bytes_,
                          byte % 4 == 0 ? data : emit_.compute(Code::v_shift_right, byte % 4 * 8, data));
                });
            });
    }

private:
    int piece_elements() const { return std::min(strip_.layout.run, 16 / bytes_); }
    int piece_bytes() const { return piece_elements() * bytes_; }
    bool contiguous() const { return view_.tensor->contiguous_axis() == strip_.run_axis; }

    void load_wide(const Wide& address, std::vector<Range> pieces, std::span<const Range> elements) {
        for (int piece = 0; piece < std::ssize(pieces); ++piece) {
            if (bytes_ < 4)
                pieces[piece] = emit_.vgprs(ceil_div(piece_bytes(), 4));
            access(address, piece * piece_elements(), {.bytes = piece_bytes(), .result = pieces[piece]});
        }
        for (int element = 0; element < strip_.elements() && bytes_ < 4; ++element) {
            const int byte = element % piece_elements() * bytes_;
            emit_.compute_into(elements[element], Code::v_shift_right, byte % 4 * 8,
                               pieces[element / piece_elements()][byte / 4]);
        }
    }

    template <typename InPieces, typename Singly> void either_way(InPieces wide, Singly narrow) {
        if (!contiguous())
            return narrow();
        if (strip_.divides(extent_))
            return wide();
        const Label edge = emit_.label("edge");
        const Label done = emit_.label("moved");
        branch_if(emit_, extent_ - strip_.start < strip_.length(), edge);
        wide();
        emit_.branch(Code::jump, done);
        emit_.place(edge);
        narrow();
        emit_.place(done);
    }

    /// A lane's elements ascend, so each can only switch more lanes off.
    template <typename Move> void one_by_one(Move move) {
        const Int left = extent_ - first_;
        for (int element = 0; element < strip_.elements(); ++element) {
            if (!strip_.divides(extent_))
                keep_lanes_below(emit_, strip_.offset(element), left);
            move(element);
        }
        all_lanes(emit_);
    }

    void access(const Wide& address, int element, GlobalAccess access) {
        const int offset = strip_.offset(element);
        const int near = contiguous() ? offset % ((emit_.chip.buffer.max_offset + 1) / bytes_) : 0;
        access.address = in_vgpr_pair(emit_, advance(emit_, address, offset - near, view_.stride(strip_.run_axis)));
        access.offset = near * bytes_;
        access.cache = cache_;
        emit_.add(access);
    }

    Emitter& emit_;
    const Strip& strip_;
    const TensorView& view_;
    Int extent_;
    Int first_;
    Wide address_;
    int bytes_;
    CachePolicy cache_;
};

/// Adds the slices in their order, so that every run gives the same bits.
Values sum_slices(Context& context, TensorId id, const Strip& strip, StripMover& mover) {
    Emitter& emit = context.emit;
    const DType type = context.flow[id].dtype;
    const int slices = context.plan.slices(id);
    const int in_flight = std::gcd(slices, 4);
    Values total{type, {}};
    for (int element = 0; element < strip.elements(); ++element) {
        total.items.emplace_back(emit.vgprs(registers_of(type)));
        emit.move(total.items.back().range, 0);
    }

    const Int slice(emit, emit.variable(0, "slice"));
    const Label next = emit.label("add_slices");
    emit.place(next);
    std::vector<std::vector<Range>> loaded;
    for (int index = 0; index < in_flight; ++index)
        loaded.push_back(mover.load(advance(emit, {}, slice + index, context.view(id).slice)));
    for (const std::vector<Range>& part : loaded)
        for (int element = 0; element < strip.elements(); ++element)
            emit.compute_into(total[element].range, code_of(OpKind::add, type), total[element], part[element]);
    emit.compute_into(slice.source().range, Code::s_add, slice, in_flight);
    branch_if(emit, slice < slices, next);
    return total;
}

} // namespace

Values load_strip(Context& context, TensorId id, const Strip& strip) {
    Emitter& emit = context.emit;
    const Tensor& tensor = context.flow[id];
    const Axis line_axis = other_axis(strip.run_axis);
    emit.note("load " + tensor.name);
    const Int line = tensor.broadcasts(line_axis) ? 0 : min(strip.line, context.extent(id, line_axis) - 1);
    Values values{register_type(tensor.dtype), {}};
    if (tensor.broadcasts(strip.run_axis) && context.plan.slices(id) == 1) {
        const Range bits = emit.vgprs(registers_of(tensor.dtype));
        const Range address = in_vgpr_pair(emit, context.view(id).address(emit, strip.run_axis, 0, line));
        emit.add(GlobalAccess{.bytes = bits_of(tensor.dtype) / 8, .result = bits, .address = address});
        values.items.push_back(widen(emit, bits, tensor.dtype));
        return values;
    }
    StripMover mover(context, id, strip, line, {});
    if (context.plan.slices(id) > 1)
        return sum_slices(context, id, strip, mover);
    for (const Range bits : mover.load({}))
        values.items.push_back(widen(emit, bits, tensor.dtype));
    return values;
}

void store_strip(Context& context, TensorId id, const Strip& strip, const Values& values) {
    context.emit.note("store " + context.flow[id].name);
    const int cache_bits = context.plan.slices(id) == 1 ? context.plan.non_temporal_d : 0;
    StripMover(context, id, strip, strip.line, CachePolicy::from_bits(cache_bits))
        .store(values, context.extent(id, other_axis(strip.run_axis)));
}

Values fill_outside(Context& context, const Strip& strip, const Values& values, const Int& extent, double filler) {
    if (strip.divides(extent))
        return values;
    Emitter& emit = context.emit;
    const Int left = extent - strip.first(context);
    const Source fill = constant_in(emit, values.type, filler);
    Values filled{values.type, {}};
    for (int element = 0; element < strip.elements(); ++element) {
        const Range inside = emit.compute(Code::v_less, strip.offset(element), left);
        const Range result = emit.vgprs(registers_of(values.type));
        for (int word = 0; word < registers_of(values.type); ++word)
            emit.compute_into(result[word], Code::v_select, fill.word(word), values[element].word(word), inside);
        filled.items.emplace_back(result);
    }
    return filled;
}

} // namespace gemmery::amdgpu
