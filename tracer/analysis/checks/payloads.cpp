#include "analysis/checks/payloads.hpp"

#include <algorithm>
#include <map>

#include "analysis/checks/checks.hpp"
#include "analysis/checks/replicas.hpp"
#include "analysis/wording/caller.hpp"
#include "model/hash.hpp"
#include "model/repairs.hpp"
#include "rules/geometry.hpp"
#include "rules/guard_digest.hpp"
#include "rules/poll.hpp"
#include "rules/transfers.hpp"

namespace lockstep {
namespace {

const Payload* payload_of(const Trace& trace, CallRef call) {
    const CallDetail* const detail = call ? trace.detail(call) : nullptr;
    return detail && detail->payload && !detail->error ? &*detail->payload : nullptr;
}

// A side with one block has one checksum.
std::optional<uint64_t> checksum_of(const std::vector<uint64_t>& checksums, bool block_per_peer, size_t block) {
    if (!block_per_peer && checksums.size() == 1) return checksums.front();
    return block < checksums.size() ? std::optional{checksums[block]} : std::nullopt;
}

bool comparable(const Transfer& sent, const Transfer& received) {
    return sent.amount.bytes > 0 && sent.amount.bytes == received.amount.bytes;
}

void check_delivery(const Evidence& evidence, Casebook& book, const Comm& comm, const std::vector<CallRef>& calls,
                    Op op) {
    const Trace& trace = evidence.trace;
    const bool sends_blocks = per_peer(op, Side::send);
    const bool receives_blocks = per_peer(op, Side::recv);
    std::vector<Transfers> transfers(calls.size());
    std::vector<const Payload*> payloads(calls.size());
    for (uint32_t member = 0; member < calls.size(); ++member) {
        payloads[member] = payload_of(trace, calls[member]);
        if (payloads[member]) transfers[member] = transfers_of(trace.fingerprint(calls[member]), seat_of(comm, member));
    }
    std::vector<int32_t> receivers;
    int32_t first_sender = 0;
    for (int32_t receiver = 0; receiver < comm.size(); ++receiver) {
        for (const Transfer& in : transfers[receiver].receives) {
            for (int32_t sender = in.first_peer; sender < in.end_peer(); ++sender) {
                const Transfer* const out = find_transfer(transfers[sender].sends, receiver, in.channel);
                if (!out || !comparable(*out, in)) continue;
                const int32_t sent_block = sends_blocks ? out->first_block + receiver - out->first_peer : sender;
                const auto sent = checksum_of(payloads[sender]->sent, sends_blocks, sent_block);
                const auto got =
                    checksum_of(payloads[receiver]->received, receives_blocks, in.first_block + sender - in.first_peer);
                if (!sent || !got || *sent == *got) continue;
                if (receivers.empty()) first_sender = sender;
                if (receivers.empty() || receivers.back() != receiver) receivers.push_back(receiver);
            }
        }
    }
    if (receivers.empty()) return;
    const Ranks ranks = world_ranks(comm, receivers);
    Case* const found = book.open({Kind::payload_mismatch}, calls[receivers.front()], ranks);
    if (!found) return;
    found->fallout = Fallout::on_its_comm;
    found->particulars = WrongDelivery{trace.rank(calls[first_sender]), ranks};
    add_column(evidence, *found, receivers);
}

// MPI lets rounding differ between ranks.
void check_results(const Evidence& evidence, Casebook& book, const Comm& comm, const std::vector<CallRef>& calls) {
    Poll poll;
    for (int32_t member = 0; member < comm.size() && comm.first_group_size == 0; ++member) {
        const Payload* const payload = payload_of(evidence.trace, calls[member]);
        if (payload && payload->received.size() == 1) poll.vote(member, payload->received.front());
    }
    if (poll.agreed()) return;
    const std::vector<int32_t> suspects = poll.dissenters();
    const Fingerprint& call = evidence.trace.fingerprint(calls[suspects.front()]);
    const NumberKind number = call.primary() ? info(call.primary()->dtype()).kind : NumberKind::none;
    const bool exact = number != NumberKind::floating && number != NumberKind::complex && number != NumberKind::none;
    const Ranks ranks = world_ranks(comm, suspects);
    Case* const found =
        book.open({Kind::payload_mismatch, exact ? Severity::error : Severity::note}, calls[suspects.front()], ranks);
    if (!found) return;
    found->fallout = Fallout::on_its_comm;
    found->particulars = DifferentResults{ranks, poll.majority() != nullptr, !exact};
    add_column(evidence, *found, suspects);
}

void check_changed_inputs(const Evidence& evidence, Casebook& book, const Comm& comm,
                          const std::vector<CallRef>& calls) {
    std::vector<int32_t> suspects;
    bool vectors = false;
    for (int32_t member = 0; member < comm.size(); ++member) {
        const CallDetail* const detail = calls[member] ? evidence.trace.detail(calls[member]) : nullptr;
        if (!detail || !detail->payload) continue;
        vectors |= detail->payload->vectors_changed;
        if (detail->payload->vectors_changed || (detail->payload->input_changed && !detail->error))
            suspects.push_back(member);
    }
    if (suspects.empty()) return;
    const Ranks ranks = world_ranks(comm, suspects);
    // Installed libraries rely on an MPI that copies the arrays at the start. While that works, their user has nothing
    // to mend.
    const auto worked_for_library = [&](CallRef call) {
        if (!call) return true;
        const Payload* const payload = payload_of(evidence.trace, call);
        const bool under_way = is_alive(evidence.fate(call.process));
        return caller_of(evidence.trace, call).through_library && !evidence.error(call) &&
               (evidence.trace.exit_ns(call) || under_way) && !(payload && payload->input_changed);
    };
    const Severity severity = std::ranges::all_of(calls, worked_for_library) ? Severity::note : Severity::error;
    Case* const found = book.open({Kind::buffer_modified, severity}, calls[suspects.front()], ranks);
    if (!found) return;
    found->particulars = ChangedInput{ranks, vectors};
    add_column(evidence, *found, suspects);
}

// A later call may have written to its buffers. That call has a finding of its own, and these checksums prove nothing.
bool overlapped_in_flight(const Trace& trace, CallRef call) {
    const std::optional<int64_t> exit_ns = call ? trace.exit_ns(call) : std::nullopt;
    if (!exit_ns) return false;
    const CallIndex end = trace.processes[call.process].calls.size();
    for (; call.index < end && trace.enter_ns(call) <= *exit_ns; ++call.index) {
        if (trace.fingerprint(call).overlaps_pending) return true;
    }
    return false;
}

// Hosts that were merged into one trace may have run different versions.
bool have_one_method(const Trace& trace, const std::vector<CallRef>& calls, ChecksumMethod method) {
    return std::ranges::all_of(calls, [&](CallRef call) {
        const Payload* const payload = payload_of(trace, call);
        return !payload || payload->method == method;
    });
}

// One side's checksums, weighed by peer as in transfers.hpp. What the member hands to itself is set aside.
struct WeighedSide {
    uint64_t weight = 0;
    std::map<int32_t, uint64_t> own;  // by channel
};

WeighedSide weigh(const std::vector<uint64_t>& checksums, const std::vector<Transfer>& transfers, Op op, Side side,
                  int32_t member) {
    const bool blocks = per_peer(op, side);
    const auto weight_of = side == Side::send ? as_receivers : as_senders;
    WeighedSide weighed;
    for (const Transfer& transfer : transfers) {
        const int32_t step = blocks || checksums.size() != 1 ? 1 : transfer.peers;
        for (int32_t peer = transfer.first_peer; transfer.amount.bytes > 0 && peer < transfer.end_peer();
             peer += step) {
            const int32_t block =
                side == Side::send && !blocks ? member : transfer.first_block + peer - transfer.first_peer;
            const std::optional<uint64_t> checksum = checksum_of(checksums, blocks, block);
            if (!checksum) continue;
            const bool has_own = peer <= member && member < peer + step;
            if (has_own) weighed.own[transfer.channel] = *checksum;
            weighed.weight += (weight_of(peer, peer + step) - (has_own ? weight_of(member, member + 1) : 0)) *
                              hash_of(*checksum, transfer.channel);
        }
    }
    return weighed;
}

}  // namespace

std::optional<uint64_t> payload_digest(const Payload& payload, Op op, const Seat& seat, const Transfers& transfers) {
    if (payload.input_changed || payload.vectors_changed || payload.input_has_nan || payload.incomplete ||
        (payload.input_has_infinity && info(op).reduces()))
        return std::nullopt;
    uint64_t common = hash_of(payload.method, payload.parameters.size());
    for (const uint64_t checksum : payload.parameters) common = hash_of(common, checksum);
    if (info(op).flow == Flow::allreduce && payload.received.size() == 1) common = hash_of(common, payload.received[0]);
    if (info(op).reduces()) return equality_digest(common, seat);

    const WeighedSide sent = weigh(payload.sent, transfers.sends, op, Side::send, seat.member);
    const WeighedSide got = weigh(payload.received, transfers.receives, op, Side::recv, seat.member);
    if (!sent.own.empty() && !got.own.empty() && sent.own != got.own) return std::nullopt;
    return equality_digest(common, seat) + as_sender(seat.member) * sent.weight - as_receiver(seat.member) * got.weight;
}

void check_payloads(const Evidence& evidence, Casebook& book) {
    const Trace& trace = evidence.trace;
    const bool recorded = std::ranges::any_of(trace.processes, [](const Process& process) {
        return std::ranges::any_of(process.details, [](const auto& entry) { return entry.second.payload.has_value(); });
    });
    if (!recorded) return;
    const bool any_overlap = std::ranges::any_of(trace.fingerprints, &Fingerprint::overlaps_pending);
    const auto padded = [&](CallRef call) { return call && trace.fingerprint(call).has_padding(); };
    const auto overlapped = [&](CallRef call) { return overlapped_in_flight(trace, call); };
    for (CommId id = 0; id < trace.comms.size(); ++id) {
        const Comm& comm = trace.comms[id];
        const Matching& matching = evidence.matchings[id];
        for (ColumnReader reader{comm, evidence.analysis.alignments[id]}; reader.next();) {
            const std::vector<CallRef>& calls = reader.calls();
            const auto any =
                std::ranges::find_if(calls, [&](CallRef call) { return payload_of(trace, call) != nullptr; });
            if (any_overlap && std::ranges::any_of(calls, overlapped)) continue;
            check_changed_inputs(evidence, book, comm, calls);
            if (any == calls.end()) continue;
            const bool matched = comm.matchable && !matching.unsure.contains(reader.column()) &&
                                 reader.column() < matching.clean_columns;
            const Fingerprint& call = trace.fingerprint(*any);
            if (!matched || call.object || call.ragged || pads_short_buffers(call)) continue;
            if (std::ranges::any_of(calls, padded) || !have_one_method(trace, calls, payload_of(trace, *any)->method))
                continue;
            check_replicas(evidence, book, id, reader);
            const CollectiveInfo& op = info(call.op);
            if (op.flow == Flow::allreduce) check_results(evidence, book, comm, calls);
            if (!op.reduces()) check_delivery(evidence, book, comm, calls, call.op);
        }
    }
}

}  // namespace lockstep
