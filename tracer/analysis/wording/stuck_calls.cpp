#include "analysis/wording/stuck_calls.hpp"

#include <algorithm>
#include <map>

#include "analysis/call_fields.hpp"
#include "analysis/checks/case.hpp"
#include "analysis/device_queue.hpp"
#include "analysis/unwinding.hpp"
#include "analysis/wording/places.hpp"
#include "model/text.hpp"

namespace lockstep {

std::string timeout_text(const Evidence& evidence, ProcessId process) {
    if (const CallError* const error = error_of_wait(evidence, process))
        return sentence("the library gave up" + (error->text.empty() ? "" : ": " + first_line(error->text)));
    const std::string who = "rank " + std::to_string(evidence.trace.processes[process].rank);
    const Failure* const failure = failure_of(evidence.trace.processes[process]);
    if (!failure) return sentence(who + " gave up");
    if (failure->cause == Failure::Cause::exception) return sentence(who + " then " + failure_text(*failure));
    return sentence("another thread then aborted " + who + ", as a watchdog does at its timeout");
}

void tell_stuck(const Evidence& evidence, const StuckCall& stuck, Finding& finding) {
    const Trace& trace = evidence.trace;
    const Standing& standing = evidence.standing(finding.call.process);
    const bool present = is_alive(standing.fate) && stuck.gave_up == no_id;
    const auto ranks = [&](const Members& members) {
        return ranks_text(world_ranks(trace.comms[finding.comm], members));
    };
    const bool exited = !stuck.silent.empty() && std::ranges::all_of(stuck.silent, [&](int32_t member) {
        return evidence.standing(trace.comms[finding.comm].members[member].process).fate == Fate::finished;
    });
    const bool all_started = has_started(trace, finding.call) && stuck.not_started.empty() && !exited;
    const std::string deed = !standing.queued ? "entered" : all_started ? "started" : "queued";
    finding.message = "All ranks " + deed + " the call and their arguments agree, but it " +
                      (present ? "has not finished" : "did not finish") +
                      (stuck.for_ns > 0 ? " in " + duration_text(stuck.for_ns) : "") + ".";
    if (!stuck.finished.empty()) finding.message += " It finished only on " + ranks(stuck.finished) + ".";
    if (exited) {
        finding.message += " " + sentence(ranks(stuck.silent) + " exited before the GPU had reported its finish");
        finding.help = "wait for the GPU before a rank exits, by synchronising or by destroying the communicators.";
    } else if (!stuck.silent.empty()) {
        finding.message += " " + sentence(ranks(stuck.silent) + " gave no sign of life after coming to it");
        finding.help = "find out what killed or suspended that process; the kernel's log tells of lacking memory.";
    } else if (!stuck.not_started.empty()) {
        finding.message += " On " + ranks(stuck.not_started) +
                           ", the GPU has not started it, so it is still busy with something queued before.";
        finding.help = "look on that rank for a kernel that does not end, or a send or receive with no partner.";
    } else if (standing.queued && !all_started) {
        finding.notes.emplace_back(
            "Nothing shows that it started, so a kernel, a send or a receive before it may be what is stuck.");
    } else if (!standing.queued) {
        finding.help = "the ranks agree, so look at the network and the library; lockstep stacks shows where they are.";
    }
    if (stuck.gave_up != no_id) {
        finding.message += " " + timeout_text(evidence, stuck.gave_up);
    } else if (stuck.silent.empty()) {
        finding.message += present ? " It may just be slow." : " It may just have been slow.";
    }
}

void tell_stuck(const Evidence& evidence, const UnseenStandstill& standstill, Finding& finding) {
    const Trace& trace = evidence.trace;
    finding.title = "a call may be stuck, at or before " + call_name(trace, finding.call);
    std::map<std::string, std::vector<ProcessId>> by_last_call;
    for (const ProcessId id : standstill.processes)
        by_last_call[call_name_and_site(trace, evidence.standing(id).last_unseen)].push_back(id);
    for (const auto& [call, processes] : by_last_call)
        finding.groups.push_back({.ranks = ranks_of(trace, processes), .remark = "queued up to " + call});
    std::ranges::sort(finding.groups, {}, &RankGroup::ranks);
    finding.message = "The calls agree as far as all ranks have queued them. Which of them finished is unknown.";
    if (standstill.unequal)
        finding.message += " A rank that has queued fewer may be absent, or its host may merely wait for its GPU.";
    if (standstill.gave_up != no_id) finding.message += " " + timeout_text(evidence, standstill.gave_up);
    finding.help = help_for_unseen_calls;
}

}  // namespace lockstep
