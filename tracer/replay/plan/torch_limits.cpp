#include "replay/plan/torch_limits.hpp"

#include <algorithm>

#include "model/back_ends.hpp"
#include "rules/geometry.hpp"

namespace lockstep::replay {
namespace {

std::string lack_of_buffer(const Fingerprint& call, Side side, const Seat& seat) {
    constexpr Dtype missing[] = {Dtype::unknown, Dtype::int128, Dtype::float128, Dtype::complex256, Dtype::mixed};
    const Buffer& buffer = *buffer_of(call, side);
    if (!buffer.type) return "null datatype";
    if (buffer.type->combiner != Combiner::basic) return "derived datatypes";
    if (std::ranges::count(missing, buffer.type->dtype) > 0) return std::string{info(buffer.type->dtype).name};
    for (int32_t peer = 0; peer < block_count(call.op, side, seat); ++peer) {
        const int64_t count = buffer.block_for(peer).count;
        if (count < 0) return "negative counts";
        if (count > 0 && buffer.null_address) return "null buffers";
    }
    return "";
}

std::string lack_of_reduction(const Fingerprint& call) {
    const ReduceOp op = call.reduce_op;
    std::string name = "reduction '" + std::string{reduce_op_name(op)} + "'";
    const bool logical = op >= ReduceOp::land && op <= ReduceOp::lxor;
    if (logical || op == ReduceOp::minloc || op == ReduceOp::maxloc || op == ReduceOp::invalid) return name;
    // torch reduces the real and the imaginary parts each by themselves.
    const bool is_complex = info(call.primary()->type->dtype).kind == NumberKind::complex;
    return is_complex && op != ReduceOp::sum && op != ReduceOp::mean ? name + " of complex numbers" : "";
}

std::string lack_of_message(const Plan& plan, Step step) {
    const Call& end = plan.call_of(step);
    const PlannedComm& comm = plan.comms[plan.collectives[step.collective].comm];
    if (end.envelope.mode == SendMode::buffered) return "buffered sends";
    if (step.call == sending_end && !end.envelope.peer) return "sends without a destination";
    const int32_t peer = peer_member(comm, end);
    return peer != unknown_rank && comm.ranks[peer] == end.rank ? "messages from a rank to itself on gloo" : "";
}

std::string lack_of_operation(const Fingerprint& call, const Seat& seat) {
    const CollectiveInfo& op = info(call.op);
    if (op.flow == Flow::scan) return "scans";
    if (op.between_neighbors()) return "collectives between neighbours";
    if (op.blocks == Blocks::typed) return "datatype for each peer";
    if (call.form == Form::persistent_init || call.form == Form::persistent_start) return "persistent requests";
    if (call.aliased) return "overlapping buffers";
    // A PyTorch program that tried it gets its error again.
    const bool needs_equal_blocks = (op.flow == Flow::gather || op.flow == Flow::scatter) && call.api != Api::torch;
    return needs_equal_blocks && has_unequal_blocks(call, seat.size) ? "gather or scatter of unequal sizes" : "";
}

}  // namespace

std::string what_torch_lacks(const Plan& plan, Step step) {
    const Collective& collective = plan.collectives[step.collective];
    const PlannedComm& comm = plan.comms[collective.comm];
    const Fingerprint& call = plan.arguments[plan.call_of(step).passed];
    const Seat seat = plan.seat_of(step);
    if (info(call.op).family != Family::data) return collective.fault ? "such call" : "";
    if (comm.first_group_size > 0) return "intercommunicators";
    const bool is_outside = comm.source == Source::unused || plan.is_outsider(collective, step.call);
    if (is_outside && !back_end_of(call).ignores_outsiders) return "null communicator";

    std::string lack = collective.is_message ? lack_of_message(plan, step) : lack_of_operation(call, seat);
    for (const Side side : {Side::send, Side::recv}) {
        if (lack.empty() && buffer_of(call, side)) lack = lack_of_buffer(call, side, seat);
    }
    return lack.empty() && info(call.op).reduces() ? lack_of_reduction(call) : lack;
}

bool has_unequal_blocks(const Fingerprint& call, int32_t peers) {
    for (const Side side : {Side::send, Side::recv}) {
        const std::optional<Buffer>& buffer = buffer_of(call, side);
        for (int32_t peer = 1; buffer && buffer->blocks && peer < peers; ++peer) {
            if (buffer->block_for(peer).count != buffer->block_for(0).count) return true;
        }
    }
    return false;
}

}  // namespace lockstep::replay
