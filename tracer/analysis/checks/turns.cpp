#include "analysis/checks/turns.hpp"

#include <algorithm>

#include "analysis/checks/checks.hpp"
#include "analysis/checks/reordering.hpp"
#include "model/back_ends.hpp"

namespace lockstep {
namespace {

bool has_several_threads(const Trace& trace, const Member& member) {
    if (member.calls.empty()) return false;
    const Process& process = trace.processes[member.process];
    const uint32_t first = process.context_of(member.calls.calls().front()).thread;
    // Whichever list is shorter gives the quicker "no".
    if (process.contexts.size() < member.calls.size() &&
        std::ranges::all_of(process.contexts, [&](const CallContext& context) { return context.thread == first; }))
        return false;
    return std::ranges::any_of(member.calls.calls(),
                               [&](CallIndex call) { return process.context_of(call).thread != first; });
}

// Threads must order their own calls on a communicator (MPI-4.1 11.6.2).
void check_overlaps(const Evidence& evidence, Casebook& book, const Member& member) {
    const Trace& trace = evidence.trace;
    const std::span<const CallIndex> calls = member.calls.calls();
    for (size_t position = 1; position < calls.size(); ++position) {
        const CallRef earlier{member.process, calls[position - 1]}, later{member.process, calls[position]};
        if (!overlap(trace, earlier, later)) continue;
        const std::vector<int32_t> ranks{trace.rank(later)};
        Case* const found = book.open({Kind::thread_race}, later, ranks);
        if (!found) continue;
        found->particulars = OverlappingThreads{earlier};
        add_suspect(evidence, *found, later);
    }
}

Reordering order_of_threads(const Evidence& evidence, CommId id, const NumberSet& columns) {
    const Trace& trace = evidence.trace;
    Reordering reordering{trace.comms[id].members.size()};
    // A library with a queue has threads of its own, and runs a callback on whichever is free.
    const auto turn_of = [&](CallRef call) {
        return back_end_of(trace.fingerprint(call)).queues_calls ? 1 : uint64_t{trace.context(call).thread} + 1;
    };
    for (ColumnReader reader{trace.comms[id], evidence.analysis.alignments[id], columns}; reader.next();)
        reordering.add(reader, turn_of);
    return reordering;
}

// Any thread may make a call, as under `omp single`. So it is a race only where each thread makes as many calls on
// every rank, but in another order.
void check_turn_order(const Evidence& evidence, Casebook& book, CommId id) {
    Reordering reordering = order_of_threads(evidence, id, {0, no_id});
    if (const CommState* const earlier = evidence.state.of(evidence.trace.comms[id]))
        reordering.add_balances(earlier->turn_balances);
    const auto [suspects, since] = reordering.settle(0);
    const CallRef call = first_call_of(evidence, id, since, suspects);
    if (!call) return;
    Case found = case_of_call(evidence, {Kind::thread_race}, call, ThreadsOutOfTurn{});
    add_column(evidence, found, suspects);
    book.add(std::move(found));
}

}  // namespace

bool overlap(const Trace& trace, CallRef earlier, CallRef later) {
    const Fingerprint& arguments = trace.fingerprint(earlier);
    return arguments.form == Form::blocking && !is_queued(arguments) &&
           trace.context(earlier).thread != trace.context(later).thread &&
           !(trace.exit_ns(earlier) && *trace.exit_ns(earlier) <= trace.enter_ns(later));
}

ThreadTurns thread_turns(const Evidence& evidence, CommId comm, const NumberSet& columns) {
    const auto threaded = [&](const Member& member) { return has_several_threads(evidence.trace, member); };
    if (std::ranges::none_of(evidence.trace.comms[comm].members, threaded)) return {};
    const Reordering reordering = order_of_threads(evidence, comm, columns);
    ThreadTurns turns;
    for (const Reordering::Drift& drift : reordering.drifts()) {
        turns.balances.push_back(drift.balance);
        if (drift.since != no_id) turns.first_differences.push_back(drift.since);
    }
    return turns;
}

void check_threads(const Evidence& evidence, Casebook& book) {
    for (CommId id = 0; id < evidence.trace.comms.size(); ++id) {
        const Comm& comm = evidence.trace.comms[id];
        bool all_threaded = comm.matchable;
        for (const Member& member : comm.members) {
            const bool threaded = has_several_threads(evidence.trace, member);
            if (threaded) check_overlaps(evidence, book, member);
            all_threaded &= threaded;
        }
        if (all_threaded) check_turn_order(evidence, book, id);
    }
}

}  // namespace lockstep
