// Processes that are in no call while others wait for them.
#include <algorithm>
#include <map>
#include <set>

#include "analysis/checks/checks.hpp"
#include "analysis/matching/lanes.hpp"
#include "analysis/thresholds.hpp"
#include "analysis/unwinding.hpp"
#include "analysis/whereabouts.hpp"
#include "model/back_ends.hpp"

namespace lockstep {
namespace {

struct Waiter {
    ProcessId process = no_id;
    CallRef call;          // false in a point-to-point call
    int64_t until_ns = 0;  // on its own clock
    bool gave_up = false;
};

std::optional<Waiter> waiter_of(const Evidence& evidence, ProcessId id) {
    const Standing& standing = evidence.standing(id);
    const Process& process = evidence.trace.processes[id];
    // The guard has its own word for an absent rank, and a log does not tell what its rank was doing.
    if (!standing.blocked || standing.in_cycle || standing.fate == Fate::stopped || process.imported) return {};
    if (standing.for_ns < threshold::shortest_standstill_ns) return {};
    return Waiter{id, evidence.blocking_collective(id), standing.until_ns, standing.gave_up};
}

// Whether a process was in no call for long enough before the wait's end. `late_call` is the one that it came to after
// the waiter had given up, if any.
bool stayed_away(const Evidence& evidence, ProcessId id, CallRef late_call, const Waiter& waiter) {
    const Process& process = evidence.trace.processes[id];
    const Standing& standing = evidence.standing(id);
    if (has_gap(process, GapKind::cut_short) || has_gap(process, GapKind::untraced)) return false;
    if (!late_call && (standing.blocked || standing.finalizing)) return false;
    // Its host may merely wait for a call that is stuck on its device.
    if (standing.last_unseen && !is_seen_apart_from_device(evidence.trace, id)) return false;
    const int64_t outlived_ns = evidence.seen_after_ns(id, waiter.process, waiter.until_ns);
    // A process that is suspended gives no sign of life.
    if (!is_alive(standing.fate) && outlived_ns < -threshold::longest_silence_ns) return false;
    if (ended_by_itself(standing.fate) && !(waiter.gave_up && (outlived_ns > 0 || standing.gave_up))) return false;
    const CallIndex calls_before = late_call ? late_call.index : process.calls.size();
    if (calls_before == 0) return true;
    const CallRef last{id, calls_before - 1};
    const int64_t left_ns = evidence.trace.exit_ns(last).value_or(evidence.trace.enter_ns(last));
    return process.last_seen_ns - outlived_ns - left_ns >= threshold::lasting_wait_ns;
}

class Stalls {
public:
    explicit Stalls(const Evidence& evidence) : evidence_{evidence}, trace_{evidence.trace} {}

    void add(const Waiter& waiter) {
        const bool in_column = waiter.call && holds_up_collective(waiter);
        if (holds_up_otherwise(waiter) || in_column) waiters_.push_back(waiter);
    }

    [[nodiscard]] std::optional<Case> make_case() && {
        if (waiters_.empty()) return std::nullopt;
        // A rank that polls for a message is waiting too.
        const auto polls = [&](const auto& entry) { return is_inside_mpi(trace_, entry.first); };
        if (!std::ranges::all_of(stalled_, polls)) std::erase_if(stalled_, polls);
        const Waiter& first = *std::ranges::max_element(waiters_, {}, [&](const Waiter& each) {
            return std::tuple{each.gave_up, static_cast<bool>(each.call), evidence_.standing(each.process).for_ns};
        });
        const Charge charge{Kind::stalled_rank, timed_out(first) ? Severity::error : Severity::warning};
        Case found = first.call ? case_of_call(evidence_, charge, first.call) : case_of_run(charge, {});
        Stall stall{.first_waiter = first.process};
        for (const auto& [id, late_call] : stalled_) {
            stall.stalled.push_back(id);
            found.marks.push_back({id, late_call.index});
        }
        for (const Waiter& waiter : waiters_) {
            stall.waiters.push_back(waiter.process);
            found.marks.push_back({waiter.process, waiter.call.index});
        }
        found.finding.world = trace_.processes[first.process].world;
        found.finding.suspects = ranks_of(trace_, stall.stalled);
        found.time_ns = first.until_ns + evidence_.analysis.clocks[first.process].offset_ns;
        found.fallout = Fallout::on_its_ranks;
        found.particulars = std::move(stall);
        return found;
    }

private:
    // A library also gives up when the rank that it waits for is killed.
    [[nodiscard]] bool timed_out(const Waiter& waiter) const {
        if (!waiter.gave_up) return false;
        const CallError* const error = error_of_wait(evidence_, waiter.process);
        if (!error || evidence_.standing(waiter.process).queued) return true;
        const auto outlived_it = [&](const auto& entry) {
            return evidence_.seen_after_ns(entry.first, waiter.process, waiter.until_ns) > 0;
        };
        return tells_of_timeout(error->text) || std::ranges::all_of(stalled_, outlived_it);
    }

    bool note_if_stalled(ProcessId id, CallRef late_call, const Waiter& waiter) {
        if (id == no_id || !stayed_away(evidence_, id, late_call, waiter)) return false;
        stalled_.try_emplace(id, late_call);
        return true;
    }

    // With a message, or with one of several requests.
    bool holds_up_otherwise(const Waiter& waiter) {
        bool any = false;
        for (const ProcessId id : evidence_.standing(waiter.process).waits_for) any |= note_if_stalled(id, {}, waiter);
        return any;
    }

    // All waiters in one column get the first one's answer, which keeps this linear in the number of ranks.
    bool holds_up_collective(const Waiter& waiter) {
        const CommId id = trace_.context(waiter.call).comm;
        if (id == no_id || !trace_.comms[id].matchable) return false;
        const Alignment& alignment = evidence_.analysis.alignments[id];
        const uint32_t column = alignment.column_of(trace_, waiter.call);
        const auto [known, added] = held_up_.try_emplace({id, column}, false);
        if (!added || column == no_id) return known->second;
        const int64_t until_ns = waiter.until_ns + evidence_.analysis.clocks[waiter.process].offset_ns;
        for (uint32_t member = 0; member < trace_.comms[id].members.size(); ++member) {
            const CallRef call = alignment.call_from(trace_, member, column);
            if (!call && has_joined(trace_, trace_.comms[id], member)) continue;
            const bool late = call && waiter.gave_up && evidence_.entered_ns(call) > until_ns;
            // MPI moves a nonblocking call on only while its rank is in the library.
            const bool left_pending = call && !trace_.exit_ns(call) && !is_queued(trace_.fingerprint(call));
            if (!call || late || left_pending)
                known->second |=
                    note_if_stalled(trace_.comms[id].members[member].process, late ? call : CallRef{}, waiter);
        }
        return known->second;
    }

    const Evidence& evidence_;
    const Trace& trace_;
    std::vector<Waiter> waiters_;
    std::map<ProcessId, CallRef> stalled_;  // with the call that each came to too late
    std::map<std::pair<CommId, uint32_t>, bool> held_up_;
};

}  // namespace

void check_stalls(const Evidence& evidence, Casebook& book) {
    std::map<int32_t, Stalls> by_world;
    for (ProcessId id = 0; id < evidence.trace.processes.size(); ++id) {
        if (const std::optional<Waiter> waiter = waiter_of(evidence, id))
            by_world.try_emplace(evidence.trace.processes[id].world, evidence).first->second.add(*waiter);
    }
    for (auto& [world, stalls] : by_world) {
        if (std::optional<Case> found = std::move(stalls).make_case()) book.add(std::move(*found));
    }
}

}  // namespace lockstep
