#include "replay/executor/corrected.hpp"

#include <lockstep/collectives/operations.hpp>
#include <numeric>

namespace lockstep::replay {
namespace {

collectives::Dtype their_dtype(Dtype dtype) {
    for (int number = 0; number <= static_cast<int>(collectives::Dtype::complex128); ++number) {
        const auto theirs = static_cast<collectives::Dtype>(number);
        if (name_of(theirs) == numpy_name(dtype)) return theirs;
    }
    throw collectives::Error{collectives::ErrorKind::unsupported, "the corrected collectives lack this dtype"};
}

collectives::ReduceOp their_op(ReduceOp op) {
    switch (op) {
        case ReduceOp::prod: return collectives::ReduceOp::prod;
        case ReduceOp::min: return collectives::ReduceOp::min;
        case ReduceOp::max: return collectives::ReduceOp::max;
        case ReduceOp::mean: return collectives::ReduceOp::mean;
        default: return collectives::ReduceOp::sum;
    }
}

collectives::TensorView view_of(const std::optional<Buffer>& buffer, void* address) {
    if (!buffer) return {};
    return {address, their_dtype(buffer->type->dtype), buffer->tensor->shape, buffer->tensor->strides};
}

void reduce_first_rows(const collectives::Group& group, const collectives::TensorView& rows,
                       const collectives::TensorView& whole, collectives::ReduceOp op) {
    std::vector<int64_t> indices(rows.rows());
    std::iota(indices.begin(), indices.end(), 0);
    collectives::copy(rows, whole.sliced(0, 0, rows.rows()));
    collectives::all_reduce_indexed(group, whole, indices, op);
}

}  // namespace

Failure call_corrected(const collectives::Group& group, const Fingerprint& call, Addresses addresses) {
    try {
        const collectives::TensorView input = view_of(call.send, addresses.send);
        const collectives::TensorView output = call.in_place ? input : view_of(call.recv, addresses.recv);
        const collectives::GroupRank root{call.root};
        if (call.ragged) {
            reduce_first_rows(group, input, output, their_op(call.reduce_op));
        } else if (call.op == Op::bcast) {
            collectives::broadcast(group, input, root);
        } else if (call.op == Op::reduce) {
            collectives::reduce(group, input, output, their_op(call.reduce_op), root);
        } else {
            collectives::all_reduce(group, input, output, their_op(call.reduce_op));
        }
        return std::nullopt;
    } catch (const collectives::Error& error) {
        return error.what();
    }
}

}  // namespace lockstep::replay
