#include "analysis/checker/digests.hpp"

#include <algorithm>

#include "analysis/checks/payloads.hpp"
#include "analysis/checks/turns.hpp"
#include "analysis/clocks.hpp"
#include "analysis/device_queue.hpp"
#include "analysis/strict_run.hpp"
#include "analysis/thresholds.hpp"
#include "model/error.hpp"
#include "model/hash.hpp"
#include "rules/guard_digest.hpp"

namespace lockstep {
namespace {

constexpr ProcessId only_process = 0;

// What the calls of one context add to their columns.
struct Share {
    bool is_plain = false;
    uint64_t sum = 0;
    uint64_t kind = 0;
    bool synchronises = false;
    bool on_device = false;
    std::optional<Transfers> transfers;  // once a payload has needed them
};

std::vector<Share> shares_of_contexts(const OwnCalls& own) {
    const Likenesses likenesses{own.trace};
    const std::vector<CallContext>& contexts = own.trace.processes[only_process].contexts;
    std::vector<Share> shares(contexts.size());
    for (ContextId id = 0; id < contexts.size(); ++id) {
        const CallContext& context = contexts[id];
        const Fingerprint& call = own.trace.fingerprints[context.fingerprint];
        if (context.comm == no_id || context.nesting != Nesting::single || info(call.op).family == Family::closing)
            continue;
        const Seat& seat = own.seats[context.comm];
        const std::optional<uint64_t> arguments = agreement_digest(call, seat);
        if (!arguments) continue;
        const uint64_t kind = hash_of(likenesses.of(only_process, id).deed(), context.thread,
                                      call.subject ? call.subject->identity() : 0);
        shares[id] = {true, *arguments + equality_digest(kind, seat), kind, synchronises(call), call.only_enqueued};
    }
    return shares;
}

// Nothing if the call's error or payload is worth a look.
std::optional<uint64_t> detail_digest(const Trace& trace, CallRef call, const Seat& seat, Share& share) {
    const CallDetail* const detail = trace.detail(call);
    if (detail && detail->error) return std::nullopt;
    if (!detail || !detail->payload) return 0;
    if (!share.transfers) share.transfers = transfers_of(trace.fingerprint(call), seat);
    return payload_digest(*detail->payload, trace.fingerprint(call).op, seat, *share.transfers);
}

void add_lane(const OwnCalls& own, CommId id, NumberSet::Run unread, std::vector<Share>& shares, CommDigest& comm) {
    const Trace& trace = own.trace;
    const Process& process = trace.processes[only_process];
    const Lane& lane = trace.comms[id].members.front().calls;
    const Seat& seat = own.seats[id];
    if (lane.empty()) return;
    comm.least_first_seq = std::min(comm.least_first_seq, lane.seq_at(0));
    comm.most_first_seq = std::max(comm.most_first_seq, lane.seq_at(0));
    const uint32_t unbroken = lane.consecutive() ? lane.size() : lane.jumps().front();
    std::vector<ClockDigest>& times = comm.clocks[process.clock];
    comm.columns.resize(std::max<size_t>(comm.columns.size(), unbroken));
    times.resize(std::max<size_t>(times.size(), unbroken));

    uint32_t thread = process.context_of(lane.calls().front()).thread;
    for (uint32_t position = 0; position < unbroken; ++position) {
        const CallRef call{only_process, lane.calls()[position]};
        Share& share = shares[process.calls.context(call.index)];
        const std::optional<int64_t> exit_ns = process.calls.exit_ns(call.index);
        if (call.index >= unread.end || !share.is_plain || !exit_ns) return;
        const std::optional<uint64_t> details = process.details.empty() ? 0 : detail_digest(trace, call, seat, share);
        const uint32_t earlier_thread = std::exchange(thread, process.context_of(call.index).thread);
        if (!details || (thread != earlier_thread && overlap(trace, {only_process, lane.calls()[position - 1]}, call)))
            return;

        ColumnDigest& column = comm.columns[position];
        column = {column.calls + 1, column.sum + share.sum + *details, share.kind,
                  column.was_read || call.index < unread.first};
        ClockDigest& time = times[position];
        time.arrivals.add({.last_ns = share.on_device ? begun_ns(trace, call) : trace.enter_ns(call),
                           .last_member = static_cast<uint32_t>(seat.member),
                           .last_process = own.portion.process});
        const bool synchronised = share.synchronises && (!share.on_device || trace.shows_completion(call));
        time.first_exit_ns = std::min(time.first_exit_ns, synchronised ? *exit_ns : long_ago);
    }
}

// Its first `calls` calls.
void add_order(const OwnCalls& own, CallIndex calls, std::map<uint64_t, CallOrder>& orders) {
    const Process& process = own.trace.processes[only_process];
    std::vector<CallOrder::Move> moves;
    moves.reserve(process.contexts.size());
    for (const CallContext& context : process.contexts) {
        const bool has_column = context.comm != no_id && context.nesting != Nesting::part;
        moves.push_back(has_column ? CallOrder::Move{context.comm, blocks(own.trace, context, Queues::run_side_by_side)}
                                   : CallOrder::Move{});
    }
    std::vector<CommKey> lanes;
    uint64_t key = calls;
    for (CommId id = 0; id < own.trace.comms.size(); ++id) {
        const CommKey& lane = lanes.emplace_back(own.key_of(id));
        key = hash_of(key, lane.world, lane.identity, lane.size);
    }
    for (CallIndex call = 0; call < calls; ++call) key = scramble(key + moves[process.calls.context(call)].code);

    const auto [entry, is_new] = orders.try_emplace(key);
    CallOrder& order = entry->second;
    order.processes.push_back(own.portion.process);
    if (!is_new) return;
    order.lanes = std::move(lanes);
    order.moves.reserve(calls);
    for (CallIndex call = 0; call < calls; ++call) order.moves.push_back(moves[process.calls.context(call)]);
}

template <typename Value, typename Add>
void add_each(std::vector<Value>& sums, const std::vector<Value>& parts, Add add) {
    sums.resize(std::max(sums.size(), parts.size()));
    for (size_t index = 0; index < parts.size(); ++index) add(sums[index], parts[index]);
}

}  // namespace

void Digests::add(const OwnCalls& own) {
    const Process& process = own.trace.processes[only_process];
    // Calls after a loss are matched by their numbers, which is the aligner's work.
    const CallIndex first_unread = process.first_call_from(own.portion.first_unread);
    const auto loss = std::ranges::lower_bound(process.losses, first_unread);
    const CallIndex end = loss == process.losses.end() ? process.calls.size() : *loss;
    std::vector<Share> shares = shares_of_contexts(own);
    for (CommId id = 0; id < own.trace.comms.size(); ++id)
        add_lane(own, id, {first_unread, end}, shares, comms[own.key_of(id)]);
    add_order(own, end, orders);
}

void Digests::add(Digests others) {
    for (const auto& [key, part] : others.comms) {
        CommDigest& comm = comms[key];
        comm.least_first_seq = std::min(comm.least_first_seq, part.least_first_seq);
        comm.most_first_seq = std::max(comm.most_first_seq, part.most_first_seq);
        add_each(comm.columns, part.columns, [](ColumnDigest& sum, const ColumnDigest& more) {
            if (more.calls == 0) return;
            sum = {sum.calls + more.calls, sum.sum + more.sum, more.kind, sum.was_read || more.was_read};
        });
        for (const auto& [clock, times] : part.clocks) {
            add_each(comm.clocks[clock], times, [](ClockDigest& sum, const ClockDigest& more) {
                sum.arrivals.add(more.arrivals);
                sum.first_exit_ns = std::min(sum.first_exit_ns, more.first_exit_ns);
            });
        }
    }
    // That leaves the orders which were known already.
    orders.merge(others.orders);
    for (const auto& [key, order] : others.orders) {
        std::vector<ProcessId>& processes = orders[key].processes;
        processes.insert(processes.end(), order.processes.begin(), order.processes.end());
    }
}

ClockCorrection Timetable::correction_of(uint64_t clock) const {
    const auto known = clocks.find(clock);
    return known == clocks.end() ? ClockCorrection{0, threshold::wall_clock_error_ns} : known->second;
}

void TimeSums::add(const OwnCalls& own, const Timetable& timetable) {
    const Process& process = own.trace.processes[only_process];
    const ClockCorrection correction = timetable.correction_of(process.clock);
    ContextTimes contexts{own.trace, false};
    OfProcess& sums = processes.emplace_back(OfProcess{own.portion.process});
    for (CommId id = 0; id < own.trace.comms.size(); ++id) {
        const std::span<const CallIndex> calls = own.trace.comms[id].members.front().calls.calls();
        const auto columns = timetable.comms.find(own.key_of(id));
        if (columns == timetable.comms.end() || columns->second.size() != calls.size())
            throw Error{"the calls of rank " + std::to_string(process.rank) + " changed while they were checked"};
        std::vector<int64_t>& held_up_ns = comms[columns->first].held_up_ns;
        held_up_ns.resize(calls.size());
        for (size_t column = 0; column < calls.size(); ++column) {
            const CallRef call{only_process, calls[column]};
            const CallTime time = time_of(own.trace, call, correction, columns->second[column]);
            contexts.add(call, time);
            sums.total_ns += time.total_ns;
            sums.waiting_ns += time.waiting_ns;
            held_up_ns[column] = std::max(held_up_ns[column], time.held_up_ns);
        }
    }
    std::move(contexts).add_to(totals);
    for (CommId id = 0; id < own.trace.comms.size(); ++id) {
        if (const auto row = totals.by_comm.extract(own.trace.comms[id].number))
            add_to(comms[own.key_of(id)].row, row.mapped());
    }
}

void TimeSums::add(const TimeSums& others) {
    add_to(totals, others.totals);
    processes.insert(processes.end(), others.processes.begin(), others.processes.end());
    for (const auto& [key, part] : others.comms) {
        OfComm& comm = comms[key];
        add_to(comm.row, part.row);
        add_each(comm.held_up_ns, part.held_up_ns, [](int64_t& most, int64_t ns) { most = std::max(most, ns); });
    }
}

}  // namespace lockstep
