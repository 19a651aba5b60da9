#include "replay/plan/plan.hpp"

#include <algorithm>

#include "model/back_ends.hpp"
#include "model/text.hpp"

namespace lockstep::replay {

int32_t PlannedComm::member_of(int32_t rank) const {
    const auto found = std::ranges::find(ranks, rank);
    return found == ranks.end() ? unknown_rank : static_cast<int32_t>(found - ranks.begin());
}

std::span<const int32_t> PlannedComm::group_of(int32_t member) const {
    const std::span<const int32_t> all{ranks};
    return member < first_group_size ? all.first(first_group_size) : all.subspan(first_group_size);
}

Seat PlannedComm::seat(int32_t member) const {
    if (member >= size()) member = 0;
    return {member, size(), first_group_size, neighbors.empty() ? nullptr : &neighbors[member], !dims.empty()};
}

Seat Plan::seat_of(const Collective& collective, size_t call) const {
    const auto member = static_cast<int32_t>(call);
    return collective.is_message ? Seat{member, 2} : comms[collective.comm].seat(member);
}

const Fingerprint* Plan::any_arguments(const Collective& collective) const {
    const auto call = std::ranges::find_if(collective.calls, &Call::happens);
    return call == collective.calls.end() ? nullptr : &arguments[call->passed];
}

std::string Plan::name_of(const Collective& collective, const Fingerprint* call) const {
    if (collective.is_message) return "the message on " + comms[collective.comm].name;
    if (call == nullptr) call = any_arguments(collective);
    std::string name = call != nullptr ? display_name(call->op, call->form) : "the call";
    if (collective.seq != no_seq) name += " #" + std::to_string(collective.seq);
    return name + " on " + comms[collective.comm].name;
}

std::string Plan::name_of(Step step) const {
    const Collective& collective = collectives[step.collective];
    const Call& call = call_of(step);
    if (!collective.is_message) return name_of(collective, &arguments[call.happens() ? call.passed : call.right]);
    const PlannedComm& comm = comms[collective.comm];
    const int32_t member = peer_member(comm, call);
    const std::optional<int32_t> peer = member == unknown_rank ? call.envelope.peer : world_ranks[comm.ranks[member]];
    return function_of(step) + (step.call == sending_end ? " to " : " from ") +
           (peer ? "rank " + std::to_string(*peer) : "any rank") + " with " +
           (call.envelope.tag ? "tag " + std::to_string(*call.envelope.tag) : "any tag") + " on " + comm.name;
}

std::string Plan::function_of(Step end) const {
    constexpr std::string_view names[][2] = {{"Send", "Isend"}, {"Ssend", "Issend"}, {"Bsend", "Ibsend"}};
    const Call& call = call_of(end);
    const bool blocks = arguments[call.passed].form == Form::blocking;
    if (end.call == receiving_end) return blocks ? "Recv" : "Irecv";
    return std::string{names[static_cast<size_t>(call.envelope.mode)][blocks ? 0 : 1]};
}

int32_t Plan::buffered_bytes(int32_t rank) const {
    constexpr int64_t overhead = 512;  // more than any library's MPI_BSEND_OVERHEAD
    constexpr int64_t most = int64_t{1} << 30;
    int64_t bytes = 0;
    for (const Step step : scripts[rank]) {
        const Call& call = call_of(step);
        if (step.wait || call.envelope.mode != SendMode::buffered) continue;
        bytes += std::clamp<int64_t>(arguments[call.passed].send->bytes().value_or(0), 0, most) + overhead;
    }
    return static_cast<int32_t>(std::min(bytes, most));
}

int32_t peer_member(const PlannedComm& comm, const Call& end) {
    const int32_t peer = end.envelope.peer.value_or(unknown_rank);
    const Seat seat = comm.seat(std::max(comm.member_of(end.rank), 0));
    return comm.source != Source::unused && peer >= 0 && peer < seat.peers() ? seat.first_peer() + peer : unknown_rank;
}

bool is_foreign_to_mpi(Dtype dtype) {
    constexpr Dtype foreign[] = {Dtype::int128,  Dtype::float8_e4m3, Dtype::float8_e5m2,
                                 Dtype::float16, Dtype::bfloat16,    Dtype::complex32};
    return std::ranges::count(foreign, dtype) > 0;
}

bool needs_own_operation(const Fingerprint& call) {
    if (call.reduce_op == ReduceOp::user) return true;
    const Buffer* const buffer = call.primary();
    const bool arithmetic = call.reduce_op >= ReduceOp::sum && call.reduce_op <= ReduceOp::mean;
    if (!arithmetic || buffer == nullptr || !buffer->type || buffer->type->derived()) return false;
    const Dtype dtype = buffer->type->dtype;
    return is_foreign_to_mpi(dtype) ||
           (!back_end_of(call).has_mpi_arguments && (dtype == Dtype::boolean || dtype == Dtype::byte));
}

std::string arguments_text(const Collective& collective, const Fingerprint& call) {
    if (collective.is_message) return buffer_text(*call.send);
    std::string text;
    const auto add = [&](const std::string& words) { text += text.empty() ? words : " " + words; };
    const auto add_buffer = [&](const Buffer& buffer) {
        add(buffer_text(buffer));
        if (buffer.tensor && buffer.tensor->raw_memory && !buffer.tensor->strides.empty()) {
            add("in " + layout_text(*buffer.tensor));
        }
    };
    if (const Buffer* input = call.primary()) add_buffer(*input);
    if (call.send && call.recv && buffer_text(*call.send) != buffer_text(*call.recv)) {
        add("->");
        add_buffer(*call.recv);
    }
    if (call.reduce_op != ReduceOp::none) add(std::string{reduce_op_name(call.reduce_op)});
    if (call.root != no_root) add("root " + root_text(call.root));
    if (call.in_place && back_end_of(call).has_mpi_arguments) add("in place");
    return text;
}

}  // namespace lockstep::replay
