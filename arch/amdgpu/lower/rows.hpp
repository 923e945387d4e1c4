#pragma once

#include "lower/strip.hpp"

namespace gemmery::amdgpu {

/// What another lane holds in a register. `address` is four times that lane's number.
void gather_from_lane(Emitter& emit, Range into, const Int& address, int offset, Range from);

/// Folds a row strip by strip, for row_max, row_sum or softmax. A row lies in several lanes, one of
/// each group, and they all get the result.
class RowFold {
public:
    /// The caller of `weigh` rounds the weights to `weight_type`.
    RowFold(Context& context, OpKind kind, DType type, DType weight_type = DType::f32);

    void add(const Strip& strip, const Values& values, const Int& row_length);

    struct Weights {
        Values values;     ///< exp(score), times a factor that is the same for the whole row
        Source correction; ///< what the earlier weights must now be multiplied by
    };
    /// For a softmax: `add`, for a caller that uses the weights at once.
    Weights weigh(const Strip& strip, const Values& scores, const Int& row_length);

    /// The maximum or the sum; for a softmax, the largest score and then 1 over the weights' sum.
    Range finish();

private:
    Source combine_all(OpKind kind, std::vector<Source> values);
    Source combine_lanes(OpKind kind, Source value);

    Context* context_;
    OpKind kind_;
    DType type_;
    DType weight_type_;
    Range state_;
    Range row_maximum_; ///< only with 8-bit weights, where state_ follows the strip's maximum instead
};

} // namespace gemmery::amdgpu
