// Neighbouring elements move together as a piece, in the lanes where all of them pass the checks. A piece that an edge
// cuts is rare, so it gets short code, not fast code: a loop that moves one element of every cut piece in each
// iteration, and shifts it into or out of the piece's registers. Such a loop of loads waits for memory in each
// iteration. So if the sizes that guide the plan do cut pieces, loads go dword by dword instead, in longer code.

#include "lower/transfer.hpp"

#include <gemmery/arithmetic.hpp>

#include <algorithm>

namespace gemmery::amdgpu {
namespace {

using Kind = GlobalAccess::Kind;

class SliceMover {
public:
    SliceMover(const LaneSlice& slice, const TensorAccess& access, const Checks& checks, const CachePolicy& cache)
        : slice_(slice), access_(access), checks_(checks), cache_(cache), context_(slice.first.context()),
          emit_(context_.emit), tensor_(context_.tensor(access.tensor)), bits_(bits_of(tensor_.dtype)) {}

    Pieces load(std::span<const Range> into) && {
        // Lines that read the same elements under the same checks are loaded once.
        bool per_line = !into.empty();
        bool per_run = !into.empty();
        const auto note = [&](const Affine& value) {
            per_line =
                per_line || (value.indices().contains(slice_.line_index) &&
                             (slice_.line_block == 0 || slope(value, slice_.line_index, slice_.line_block) != 0));
            per_run |= value.indices().contains(slice_.run_index);
        };
        std::ranges::for_each(access_.subscripts, note);
        std::ranges::for_each(checks_, note, &Check::margin);
        lay_out(per_line, per_run, piece_width(tensor_, access_, checks_, slice_.run_index, slice_.run));
        pieces_.registers.assign(into.begin(), into.end());
        if (pieces_.width == 1 && into.empty()) {
            for (int piece = 0; piece < count(); ++piece)
                pieces_.registers.push_back(
                    position(piece, 0).load(access_, position(piece, 0).holds(checks_), cache_));
            return std::move(pieces_);
        }
        while (std::ssize(pieces_.registers) < count())
            pieces_.registers.push_back(emit_.vgprs(words()));
        move(Kind::load, [&](const Int& element) {
            std::vector<Range> loaded(count());
            for (int piece = 0; piece < count(); ++piece)
                if (const Position at = position(piece, element); bits_ < 8)
                    loaded[piece] = at.load(access_, both(emit_, cut(piece), at.holds(checks_)), cache_);
                else
                    emit_.move(loaded[piece] = emit_.vgprs(ceil_div(bits_, 32)), 0);
            if (bits_ >= 8)
                access_elements(Kind::load, element, loaded);
            for (int piece = 0; piece < count(); ++piece)
                in_lanes(emit_, cut(piece), [&] { shift_down(pieces_.registers[piece], loaded[piece]); });
        });
        return std::move(pieces_);
    }

    void store(const std::function<void(Range, int, int, int)>& pack) && {
        const int width = std::max(piece_width(tensor_, access_, checks_, slice_.run_index, slice_.run), 1);
        const bool per_run = access_.indices().contains(slice_.run_index);
        // A lane must have all of each byte to itself, so packed elements stay in runs whatever it costs.
        all_cut_ = bits_ < 8 && (width != slice_.run || bits_ == 6 || !per_run);
        lay_out(access_.indices().contains(slice_.line_index), per_run, all_cut_ ? slice_.run : width);
        std::vector<Range> firsts;
        for (int piece = 0; piece < count(); ++piece) {
            firsts.push_back(pieces_.registers.emplace_back(emit_.vgprs(words())).slice(0, ceil_div(bits_, 32)));
            pack(pieces_.registers.back(), piece / pieces_.per_line, piece % pieces_.per_line * pieces_.width,
                 pieces_.width);
        }
        move(Kind::store, [&](const Int& element) {
            if (bits_ >= 8)
                access_elements(Kind::store, element, firsts);
            for (int piece = 0; piece < count(); ++piece) {
                if (const Position at = position(piece, element); bits_ < 8)
                    merge_into_bytes(at, both(emit_, cut(piece), at.holds(checks_)), {emit_, firsts[piece]});
                shift_down(pieces_.registers[piece], firsts[piece]);
            }
        });
    }

private:
    /// A check, with the elements of a piece that decide whether it holds for all of it, and for any of it.
    struct Test {
        const Check* check;
        SmallVector<int, 2> for_all;
        SmallVector<int, 2> for_any;
        bool cuts = false;
    };
    /// Two masks, standing for the lanes that are in both. One instruction sets EXEC to those.
    using Lanes = std::array<Mask, 2>;

    int count() const { return pieces_.lines * pieces_.per_line; }
    int words() const { return ceil_div(pieces_.width * bits_, 32); }

    void lay_out(bool per_line, bool per_run, int width) {
        pieces_.lines = per_line ? static_cast<int>(slice_.lines.size()) : 1;
        pieces_.width = per_run ? std::max(width, 1) : 1;
        pieces_.repeats = !per_run ? slice_.elements() : width == 0 ? slice_.run : 1;
        pieces_.per_line = slice_.elements() / pieces_.width / pieces_.repeats;
        const int last = pieces_.width - 1;
        for (const Check& check : checks_)
            if (!cuts_runs(check, slice_.run_index, pieces_.width))
                tests_.push_back({&check, {0}, {0}});
            else if (check.limit)
                tests_.push_back({&check, {0, last}, {}, true});
            else if (trend_in_run(check, slice_.run_index, pieces_.width) == Trend::falling)
                tests_.push_back({&check, {last}, {0}, true});
            else
                tests_.push_back({&check, {0}, {last}, true});
        // Those that change from one piece to the next go last.
        const IndexId changing = pieces_.per_line > 1 ? slice_.run_index : slice_.line_index;
        std::ranges::stable_partition(
            tests_, [&](const Test& test) { return !test.check->margin.indices().contains(changing); });
    }

    Position position(int piece, const Int& element) const {
        return slice_.at(piece / pieces_.per_line,
                         element + slice_.offset(piece % pieces_.per_line * pieces_.width * pieces_.repeats));
    }

    void narrow(Lanes& lanes, const Test& test, int piece, const Int& element) {
        lanes = {both(emit_, lanes[0], lanes[1]), position(piece, element).holds({test.check, 1})};
    }

    Mask cut(int piece) {
        if (all_cut_)
            return true;
        std::array<Lanes, 2> any_and_all;
        for (const Test& test : tests_)
            for (std::size_t which = 0; which < 2 && test.cuts; ++which)
                for (const int element : which == 0 ? test.for_any : test.for_all)
                    narrow(any_and_all[which], test, piece, element);
        const Mask partly = both(emit_, any_and_all[0][0], any_and_all[0][1]);
        return without(emit_, partly, both(emit_, any_and_all[1][0], any_and_all[1][1]));
    }

    /// One instruction for each piece. A few are prepared at a time, since that needs every lane switched on.
    template <typename LanesOf>
    void access(Kind kind, const Int& element, int bytes, std::span<const Range> data, LanesOf lanes_of) {
        constexpr int together = 4;
        for (int first = 0; first < count(); first += together) {
            SmallVector<GlobalAccess, together> instructions;
            SmallVector<Lanes, together> lanes;
            for (int piece = first; piece < std::min(first + together, count()); ++piece) {
                lanes.push_back(lanes_of(piece));
                const Position::Address where = position(piece, element).address(access_, true);
                instructions.push_back({.kind = kind,
                                        .bytes = bytes,
                                        .address = emit_.in_vgprs(in_pair(emit_, where.base)),
                                        .offset = where.offset,
                                        .cache = cache_});
                (kind == Kind::load ? instructions.back().result : instructions.back().data) = data[piece];
            }
            for (std::size_t at = 0; at < lanes.size(); ++at)
                in_lanes(emit_, lanes[at][0], lanes[at][1], [&] { emit_.add(instructions[at]); });
        }
    }

    void access_elements(Kind kind, const Int& element, std::span<const Range> data) {
        access(kind, element, bits_ / 8, data, [&](int piece) {
            Lanes lanes{cut(piece)};
            for (const Test& test : tests_)
                narrow(lanes, test, piece, element);
            return lanes;
        });
    }

    /// Whether the checks hold wherever the slice's two indices are within their extents.
    bool only_extents_matter() const {
        std::vector<Index> exact = context_.ranges;
        for (const IndexId index : {slice_.line_index, slice_.run_index})
            exact[static_cast<std::size_t>(index)] = context_.program.nest.expressions[index];
        return std::ranges::all_of(
            checks_, [&](const Check& check) { return !check.limit && always_holds({check.margin}, exact); });
    }

    /// Whether what is left of a cut piece is some whole dwords, and then perhaps a part of one.
    bool is_cut_at_dwords() const {
        const auto cuts_only_the_end = [](const Test& test) {
            return !test.cuts || (test.for_any.size() == 1 && test.for_any[0] == 0);
        };
        return bits_ >= 32 || (bits_ >= 8 && std::ranges::all_of(tests_, cuts_only_the_end));
    }

    /// False only if no piece is cut at the sizes that guide the plan.
    bool expects_cuts() const {
        return std::ranges::any_of(tests_, [&](const Test& test) {
            const Affine end = test.check->margin + slice_.run_index + 1;
            return test.cuts && (!end.indices().empty() || end.reads_tables() || end.value() % pieces_.width != 0);
        });
    }

    int elements_per_dword() const { return std::clamp(32 / bits_, 1, pieces_.width); }

    /// The lanes in which an element passes the checks that can cut a piece, or else the other checks.
    Mask passes(int piece, const Int& element, bool cuts = true) {
        Mask all;
        for (const Test& test : tests_)
            if (test.cuts == cuts)
                all = both(emit_, all, position(piece, element).holds({test.check, 1}));
        return all;
    }

    /// The part of a dword that ends a cut piece: a load of two bytes, a load of one, or both. They go to registers of
    /// their own, since loads of different widths may overtake each other.
    struct Tail {
        std::optional<Range> pair;
        std::optional<Range> byte;
        Source byte_shift; ///< 16 if the byte follows a pair, and otherwise 0
    };

    Tail load_tail(int piece, const Mask& lanes) {
        const auto choose = [&](const Mask& mask, Source a, Source b) -> Source {
            return mask.lanes.count == 0 ? (mask.constant ? a : b) : emit_.share(NeutralOp::v_select, b, a, mask.lanes);
        };
        Source first = 0; // the first element of the last dword that has any
        for (int element = elements_per_dword(); element < pieces_.width; element += elements_per_dword())
            first = choose(passes(piece, element), element, first);
        const auto load = [&](int bytes, const Int& element, const Mask& mask) {
            const Position::Address start = position(piece, 0).address(access_, true);
            const Int64 from = advance_address(emit_, start.base, element, {bits_ / 8});
            const GlobalAccess part{.bytes = bytes,
                                    .result = emit_.vgprs(),
                                    .address = emit_.in_vgprs(in_pair(emit_, from)),
                                    .offset = start.offset,
                                    .cache = cache_};
            emit_.move(part.result, 0);
            in_lanes(emit_, lanes, mask, [&] { emit_.add(part); });
            return part.result;
        };
        const Int tail(emit_, first);
        if (bits_ == 16)
            return {.pair = load(2, tail, true)};
        if (pieces_.width == 2)
            return {.byte = load(1, tail, true)};
        const Mask has_pair = passes(piece, tail + 1);
        const Int last = tail + Int(emit_, choose(has_pair, 2, 0));
        const Mask has_byte = passes(piece, last);
        return {load(2, tail, has_pair), load(1, last, has_byte), choose(has_pair, 16, 0)};
    }

    void place_tail(int piece, const Tail& tail) {
        const Range value = tail.pair && tail.byte
                                ? emit_.compute(NeutralOp::v_shift_left_or, *tail.byte, tail.byte_shift, *tail.pair)
                                : *(tail.pair ? tail.pair : tail.byte);
        for (int word = 0; word < words(); ++word) {
            const Range into = pieces_.registers[piece][word];
            const Mask started = passes(piece, word * elements_per_dword());
            const Mask is_tail = without(emit_, started, passes(piece, (word + 1) * elements_per_dword() - 1));
            if (is_tail.is(true))
                emit_.move(into, value);
            else if (!is_tail.is(false))
                emit_.compute_into(into, NeutralOp::v_select, into, value, is_tail.lanes);
        }
    }

    /// Pieces at the same place in their lines go together, since they share most of their masks.
    void load_cut_pieces() {
        const int per_part = elements_per_dword();
        const int words = ceil_div(bits_, 32);
        for (int place = 0; place < pieces_.per_line; ++place) {
            std::vector<Tail> tails;
            for (int piece = place; piece < count(); piece += pieces_.per_line) {
                const Mask is_cut = cut(piece);
                const Mask lanes = both(emit_, is_cut, passes(piece, 0, false));
                // Where only the end is cut, the last dword is never whole.
                for (int element = 0; element < pieces_.width - (per_part > 1 ? per_part : 0); element += per_part) {
                    const Position::Address where = position(piece, element).address(access_, true);
                    const GlobalAccess part{.bytes = 4 * words,
                                            .result = pieces_.registers[piece].slice(element * bits_ / 32, words),
                                            .address = emit_.in_vgprs(in_pair(emit_, where.base)),
                                            .offset = where.offset,
                                            .cache = cache_};
                    in_lanes(emit_, lanes, passes(piece, element + per_part - 1), [&] { emit_.add(part); });
                }
                if (per_part > 1)
                    tails.push_back(load_tail(piece, lanes));
            }
            for (int line = 0; line < std::ssize(tails); ++line)
                place_tail(line * pieces_.per_line + place, tails[line]);
        }
    }

    void access_whole_pieces(Kind kind, bool inside_along_run) {
        access(kind, 0, pieces_.width * bits_ / 8, pieces_.registers, [&](int piece) {
            Lanes lanes;
            for (const Test& test : tests_)
                for (const int element : test.for_all)
                    if (!inside_along_run || !test.check->margin.indices().contains(slice_.run_index))
                        narrow(lanes, test, piece, element);
            return lanes;
        });
    }

    void move(Kind kind, const std::function<void(const Int& element)>& one_element) {
        if (all_cut_ || slice_.is_inner.known() == false || checks_.empty() || !only_extents_matter())
            return move_with_masks(kind, one_element, true);
        emit_.when(
            slice_.is_inner,
            [&] { access(kind, 0, pieces_.width * bits_ / 8, pieces_.registers, [](int) { return Lanes{}; }); },
            [&] { move_with_masks(kind, one_element, false); });
    }

    void move_with_masks(Kind kind, const std::function<void(const Int& element)>& one_element, bool may_be_inner) {
        for (const Range registers :
             kind == Kind::store || checks_.empty() ? std::span<const Range>() : pieces_.registers)
            emit_.move(registers, 0);
        const bool by_dwords = kind == Kind::load && is_cut_at_dwords() && expects_cuts();
        const auto at_an_edge = [&] {
            if (!all_cut_)
                access_whole_pieces(kind, false);
            const auto names_line = [&](const Test& test) {
                return test.cuts && test.check->margin.indices().contains(slice_.line_index);
            };
            Int any = 0;
            for (int piece = 0; piece < (std::ranges::any_of(tests_, names_line) ? count() : pieces_.per_line); ++piece)
                any = any | any_lane(emit_, cut(piece));
            emit_.when(!equal(any, 0), [&] {
                if (by_dwords)
                    return load_cut_pieces();
                const Int element = emit_.variable(0, "element");
                emit_.loop("cut_pieces", 0, [&] {
                    one_element(element);
                    emit_.assign(element, element + 1);
                    return element < pieces_.width;
                });
            });
        };
        // Away from the edges, one mask serves all pieces of a line.
        Checks along_run;
        std::ranges::copy_if(checks_, std::back_inserter(along_run),
                             [&](const Check& check) { return check.margin.indices().contains(slice_.run_index); });
        const std::optional<Mask> inside = may_be_inner && pieces_.per_line > 2 && !along_run.empty() && !all_cut_
                                               ? slice_.holds_throughout(along_run)
                                               : std::nullopt;
        if (!inside)
            return at_an_edge();
        emit_.when(in_every_lane(emit_, *inside), [&] { access_whole_pieces(kind, true); }, at_an_edge);
    }

    /// Drops a piece's first element, and makes the low bits of `top` its last.
    void shift_down(Range piece, Range top) {
        const int total = pieces_.width * bits_;
        const int step = bits_ / 32;
        for (int word = 0; word < words(); ++word)
            if (step > 0)
                emit_.move(piece[word], word + step < words() ? piece[word + step] : top[word + step - words()]);
            else if (word + 1 < words() || total % 32 == 0)
                emit_.compute_into(piece[word], NeutralOp::v_align, word + 1 < words() ? piece[word + 1] : top,
                                   piece[word], bits_);
            else
                emit_.compute_into(piece[word], NeutralOp::v_shift_left_or,
                                   emit_.compute(NeutralOp::v_field, top, 0, bits_), total % 32 - bits_,
                                   emit_.compute(NeutralOp::v_shift_right, bits_, piece[word]));
    }

    /// Changes only the bits of one packed element, in the byte where it starts and the one where it ends.
    void merge_into_bytes(const Position& at, const Mask& mask, const Int& value) {
        const Position::Address where = at.address(access_, false);
        const Int last = (where.bit + (bits_ - 1)) / 8;
        for (const Int& byte : 8 % bits_ == 0 ? std::vector<Int>{0} : std::vector<Int>{0, last}) {
            const Range address = emit_.in_vgprs(in_pair(emit_, advance_address(emit_, where.base, byte, {1})));
            const Range field = emit_.in_vgprs(Int((1 << bits_) - 1) << where.bit >> byte * 8);
            const Range bits = emit_.in_vgprs(value << where.bit >> byte * 8);
            const Range data = emit_.vgprs();
            in_lanes(emit_, mask, [&] {
                emit_.add(GlobalAccess{.bytes = 1, .result = data, .address = address, .offset = where.offset});
                emit_.compute_into(data, NeutralOp::v_merge_bits, field, bits, data);
                emit_.add(GlobalAccess{.kind = GlobalAccess::Kind::store,
                                       .bytes = 1,
                                       .data = data,
                                       .address = address,
                                       .offset = where.offset});
            });
        }
    }

    const LaneSlice& slice_;
    const TensorAccess& access_;
    const Checks& checks_;
    CachePolicy cache_;
    Context& context_;
    Emitter& emit_;
    const Tensor& tensor_;
    int bits_;
    Pieces pieces_;
    std::vector<Test> tests_;
    bool all_cut_ = false; ///< every piece goes one element at a time
};

} // namespace

Pieces load_slice(const LaneSlice& slice, const TensorAccess& access, const Checks& checks, const CachePolicy& cache,
                  std::span<const Range> into) {
    return SliceMover(slice, access, checks, cache).load(into);
}

void store_slice(const LaneSlice& slice, const TensorAccess& access, const Checks& checks, const CachePolicy& cache,
                 const std::function<void(Range, int, int, int)>& pack) {
    SliceMover(slice, access, checks, cache).store(pack);
}

Checks needed(const Context& context, const Checks& checks) {
    Checks left;
    std::ranges::copy_if(checks, std::back_inserter(left), [&](const Check& check) {
        return !always_holds({check.margin}, context.ranges) ||
               (check.limit && !always_holds(Constraint::less(check.margin, *check.limit), context.ranges));
    });
    return left;
}

} // namespace gemmery::amdgpu
