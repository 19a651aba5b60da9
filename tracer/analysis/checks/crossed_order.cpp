#include "analysis/checks/crossed_order.hpp"

#include <algorithm>
#include <unordered_set>

#include "analysis/checks/checks.hpp"
#include "model/back_ends.hpp"
#include "model/hash.hpp"

namespace lockstep {
namespace {

bool blocks(const Trace& trace, const CallContext& context, Queues queues) {
    const Fingerprint& arguments = trace.fingerprints[context.fingerprint];
    const bool holds_up_next = queues == Queues::are_one_stream
                                   ? arguments.only_enqueued
                                   : arguments.form == Form::blocking && !is_queued(arguments);
    return context.comm != no_id && context.nesting != Nesting::part && holds_up_next &&
           info(arguments.op).family != Family::closing && trace.comms[context.comm].matchable;
}

// Processes that go through the same communicators in the same order would block alike, so one can stand for all.
std::vector<bool> one_of_each_order(const Trace& trace, Queues queues) {
    std::unordered_set<uint64_t> orders;
    std::vector<bool> chosen;
    for (const Process& process : trace.processes) {
        std::vector<uint64_t> moves;
        moves.reserve(process.contexts.size());
        for (const CallContext& context : process.contexts) {
            moves.push_back(hash_of(context.comm, context.nesting == Nesting::part, blocks(trace, context, queues)));
        }
        uint64_t order = 0;
        for (CallIndex call = 0; call < process.calls.size(); ++call) {
            order = scramble(order + moves[process.calls.context(call)]);
        }
        chosen.push_back(orders.insert(order).second);
    }
    return chosen;
}

// Runs the recorded calls again as if every blocking collective waited for all its members, as any may (MPI-4.1 6.14).
class StrictRun {
public:
    // Processes that take no part count as done.
    StrictRun(const Trace& trace, Queues queues, const std::vector<bool>& takes_part)
        : trace_{trace}, queues_{queues}, next_(trace.processes.size()), meetings_(trace.comms.size()) {
        for (CommId comm = 0; comm < trace.comms.size(); ++comm) {
            for (const Member& member : trace.comms[comm].members) {
                if (member.process != no_id && takes_part[member.process])
                    meetings_[comm].lane_lengths.push_back(member.calls.size());
            }
            std::ranges::sort(meetings_[comm].lane_lengths);
        }
        for (ProcessId process = 0; process < next_.size(); ++process) {
            if (!takes_part[process]) next_[process] = trace.processes[process].calls.size();
            ready_.push_back(process);
        }
        while (!ready_.empty()) {
            const ProcessId process = ready_.back();
            ready_.pop_back();
            run(process);
        }
    }

    [[nodiscard]] bool all_got_through() const {
        for (ProcessId process = 0; process < next_.size(); ++process) {
            if (held_in(process)) return false;
        }
        return true;
    }

    // Calls whose ranks each wait for the next one's; none if all got through.
    [[nodiscard]] std::vector<CallRef> cycle() const {
        std::vector<CallRef> path;
        for (ProcessId process = 0; process < next_.size() && path.empty(); ++process) {
            if (held_in(process)) path.push_back(held_in(process));
        }
        std::vector<bool> on_path(next_.size());
        while (!path.empty() && !on_path[path.back().process]) {
            on_path[path.back().process] = true;
            const CallRef next = awaited_by(path.back());
            if (!next) return {};
            path.push_back(next);
        }
        if (!path.empty()) path.erase(path.begin(), std::ranges::find(path, path.back()) + 1);
        return path;
    }

private:
    struct Meeting {
        std::vector<uint32_t> lane_lengths;
        std::vector<ProcessId> arrived;
        size_t expected = 0;
    };

    [[nodiscard]] uint32_t position_of(CallRef call) const {
        const CallContext& context = trace_.context(call);
        return trace_.comms[context.comm].members[context.member].calls.position_of_call(call.index).value_or(0);
    }
    [[nodiscard]] CallRef held_in(ProcessId process) const {
        return next_[process] < trace_.processes[process].calls.size() ? CallRef{process, next_[process]} : CallRef{};
    }
    [[nodiscard]] CallRef awaited_by(CallRef call) const {
        const CommId comm = trace_.context(call).comm;
        const uint32_t position = position_of(call);
        for (const Member& member : trace_.comms[comm].members) {
            const CallRef theirs = member.calls.size() > position ? held_in(member.process) : CallRef{};
            if (theirs && trace_.context(theirs).comm != comm) return theirs;
        }
        return {};
    }

    void run(ProcessId process) {
        while (held_in(process) && !blocks(trace_, trace_.context(held_in(process)), queues_)) ++next_[process];
        const CallRef call = held_in(process);
        if (!call) return;
        Meeting& meeting = meetings_[trace_.context(call).comm];
        if (meeting.arrived.empty()) {
            // Ranks that were cut off before this call are not waited for.
            meeting.expected =
                meeting.lane_lengths.end() - std::ranges::upper_bound(meeting.lane_lengths, position_of(call));
        }
        meeting.arrived.push_back(process);
        if (meeting.arrived.size() < meeting.expected) return;
        for (const ProcessId member : meeting.arrived) {
            ++next_[member];
            ready_.push_back(member);
        }
        meeting.arrived.clear();
    }

    const Trace& trace_;
    Queues queues_;
    std::vector<CallIndex> next_;
    std::vector<Meeting> meetings_;
    std::vector<ProcessId> ready_;
};

// Several threads have no one order, unless they share a stream. A cut record has no common start.
bool has_one_whole_order(const Process& process, Queues queues) {
    const bool one_thread = std::ranges::all_of(process.contexts, [&](const CallContext& context) {
        return context.thread == process.contexts.front().thread;
    });
    return (one_thread || queues == Queues::are_one_stream) && !process.imported && process.losses.empty() &&
           !has_gap(process, GapKind::untraced);
}

}  // namespace

std::vector<CallRef> crossed_calls(const Evidence& evidence, Queues queues) {
    const Trace& trace = evidence.trace;
    const auto shared = std::ranges::count_if(trace.comms, [](const Comm& comm) { return comm.size() > 1; });
    const auto is_refused = [](const Fingerprint& call) { return call.refusal != Refusal::none; };
    if (shared < 2 || std::ranges::any_of(trace.fingerprints, is_refused) ||
        std::ranges::any_of(evidence.matchings, &Matching::interrupted) ||
        !std::ranges::all_of(trace.processes, [&](const Process& each) { return has_one_whole_order(each, queues); }))
        return {};
    if (StrictRun{trace, queues, one_of_each_order(trace, queues)}.all_got_through()) return {};
    return StrictRun{trace, queues, std::vector<bool>(trace.processes.size(), true)}.cycle();
}

void check_crossed_order(const Evidence& evidence, Casebook& book) {
    const std::vector<CallRef> cycle = crossed_calls(evidence, Queues::run_side_by_side);
    if (cycle.empty()) return;
    Case found = case_of_call(evidence, {Kind::possible_deadlock}, cycle.front(), CrossedOrder{});
    for (const CallRef call : cycle) add_suspect(evidence, found, call);
    // Once calls are out of step, or a fault has made the job hang, their positions no longer say which belong
    // together.
    found.unless.broken_order = true;
    found.unless.error_in_a_call = std::ranges::any_of(evidence.analysis.waits, &Standing::blocked);
    book.add(std::move(found));
}

}  // namespace lockstep
