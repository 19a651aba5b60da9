#include "analysis/wording/endings.hpp"

#include <algorithm>
#include <map>

#include "analysis/call_fields.hpp"
#include "analysis/checks/parting.hpp"
#include "analysis/unwinding.hpp"
#include "analysis/whereabouts.hpp"
#include "analysis/wording/places.hpp"
#include "analysis/wording/rows.hpp"
#include "analysis/wording/stuck_calls.hpp"
#include "model/path.hpp"
#include "model/text.hpp"

namespace lockstep {
namespace {

using Processes = std::vector<ProcessId>;

constexpr size_t most_stacks = 4;

// By their first process.
template <typename KeyOf>
std::vector<Processes> group_by(const Processes& processes, KeyOf key_of) {
    std::vector<Processes> groups;
    std::map<decltype(key_of(ProcessId{})), size_t> group_of;
    for (const ProcessId id : processes) {
        const auto [entry, added] = group_of.try_emplace(key_of(id), groups.size());
        if (added) groups.emplace_back();
        groups[entry->second].push_back(id);
    }
    return groups;
}

// "(node07, pid 4242) ", or "(rank 1: node07, pid 4242) " for the first of several.
std::string address_of(const Trace& trace, const Processes& processes) {
    const Process& first = trace.processes[processes.front()];
    if (first.host.empty()) return "";
    return "(" + (processes.size() > 1 ? "rank " + std::to_string(first.rank) + ": " : "") + first.host + ", pid " +
           std::to_string(first.pid) + ") ";
}

std::string exception_text(const Failure& failure) {
    return failure.what + (failure.what.empty() || failure.text.empty() ? "" : ": ") + failure.text;
}

// The other ranks of the world, by where they stood.
void add_the_others(const Evidence& evidence, const Processes& suspects, Finding& finding) {
    Processes others, sorted = suspects;
    std::ranges::sort(sorted);
    for (ProcessId id = 0; id < evidence.trace.processes.size(); ++id) {
        const bool peer =
            evidence.trace.processes[id].world == finding.world && !std::ranges::binary_search(sorted, id);
        if (peer && evidence.standing(id).blocked) others.push_back(id);
    }
    for (const Processes& crowd : group_by(others, [&](ProcessId id) { return evidence.standing(id).text; })) {
        if (finding.groups.size() == 2 * most_stacks) return;
        finding.groups.push_back(
            {.ranks = ranks_of(evidence.trace, crowd), .remark = evidence.standing(crowd.front()).text});
    }
}

void add_stalled(const Evidence& evidence, const Processes& alike, Finding& finding) {
    const Trace& trace = evidence.trace;
    const ProcessId first = alike.front();
    const bool present = is_alive(evidence.fate(first));
    const std::vector<const ThreadStack*> threads = telling_threads(trace, first);
    if (threads.empty()) {
        const std::string place = fate_and_place(trace.processes[first], evidence.standing(first));
        finding.groups.push_back({.ranks = ranks_of(trace, alike), .remark = address_of(trace, alike) + place});
    }
    for (const ThreadStack* const thread : threads) {
        const bool leads = thread == threads.front();
        const std::string name = "thread " + (thread->thread == no_id ? thread->name : std::to_string(thread->thread));
        const std::string subject =
            leads ? address_of(trace, alike) + (thread->thread == 0 ? "" : name + " ") : name + " ";
        const bool plural = leads && thread->thread == 0 && alike.size() > 1;
        finding.groups.push_back({.ranks = ranks_of(trace, alike),
                                  .remark = subject + activity_text(*thread, present, plural),
                                  .stack = telling_frames(trace, thread->stack)});
        if (finding.site == no_id) finding.site = own_frame_of(trace, thread->stack);
    }
    const std::shared_ptr<const Snapshot>& snapshot = trace.processes[first].snapshot;
    if (!snapshot || !snapshot->failure || failure_of(trace.processes[first]) || snapshot->failure->thread == 0) return;
    finding.groups.push_back({.ranks = {trace.processes[first].rank},
                              .remark = "had a thread that " + failure_text(*snapshot->failure),
                              .stack = telling_frames(trace, snapshot->failure->stack),
                              .exception = exception_text(*snapshot->failure)});
}

// A rank that seems to stall may be polling for what the others never send, after a call that it made alone.
void note_parting(const Evidence& evidence, ProcessId stalled, Finding& finding) {
    if (finding.column == no_id) return;
    const Alignment& alignment = evidence.analysis.alignments[finding.comm];
    const std::vector<Member>& members = evidence.trace.comms[finding.comm].members;
    const uint32_t waiter = evidence.trace.context(finding.call).member;
    const auto absent = static_cast<uint32_t>(std::ranges::find(members, stalled, &Member::process) - members.begin());
    if (absent == members.size()) return;
    const uint32_t parted = parted_for_good(evidence, finding.comm, finding.column, waiter, absent);
    if (parted == finding.column) return;
    const CallRef ours = alignment.call_at(evidence.trace, waiter, parted);
    const CallRef theirs = alignment.call_at(evidence.trace, absent, parted);
    const auto side = [&](CallRef call) {
        return "rank " + std::to_string(evidence.trace.rank(call)) + at_path(evidence.trace, call);
    };
    finding.notes.push_back("The ranks may have parted ways at #" + std::to_string(evidence.trace.seq(ours)) + ": " +
                            side(ours) + "; " + side(theirs) + ".");
}

}  // namespace

// "Rank 1 crashed with SIGSEGV and rank 3 aborted inside the call."
void tell_ending(const Evidence& evidence, const Death& death, Finding& finding) {
    const Trace& trace = evidence.trace;
    std::map<std::string, Processes> by_ending;
    for (const ProcessId id : death.processes) {
        const Failure* const failure = failure_of(trace.processes[id]);
        const bool crashed = failure && failure->cause == Failure::Cause::crash;
        by_ending[crashed ? "crashed with " + failure->what : ending_text(trace.processes[id].ending)].push_back(id);
    }
    std::string deaths;
    for (const auto& [ending, processes] : by_ending)
        deaths += (deaths.empty() ? "" : " and ") + ranks_text(ranks_of(trace, processes)) + " " + ending;
    finding.message = sentence(deaths + " inside the call");
    if (const CallError* const error = evidence.error(finding.call); error && !error->text.empty())
        finding.message += " " + sentence("the library said: " + first_line(error->text));
    if (death.arguments == Death::Arguments::agree) finding.message += " The arguments agree on all ranks.";
    if (death.arguments == Death::Arguments::agree_so_far)
        finding.message += " The arguments agree on the ranks that had come.";
}

void tell_ending(const Evidence& evidence, const RankFailure& failed, Finding& finding) {
    const Trace& trace = evidence.trace;
    const ProcessId first = failed.processes.front();
    const Process& process = trace.processes[first];
    const Standing& standing = evidence.standing(first);
    const Failure* const failure = failure_of(process);
    const bool aborted = !failure && standing.call && trace.fingerprint(standing.call).op == Op::abort;
    const std::string deed = failure   ? failure_name(*failure)
                             : aborted ? "called MPI_Abort with code " + std::to_string(process.ending.code)
                                       : ending_text(process.ending);
    const StackId stack = last_stack_of(trace, first);
    finding.site = aborted ? standing.site : own_frame_of(trace, stack);
    const char* const preposition = failure && failure->cause == Failure::Cause::mpi_error ? " in " : " with ";
    const std::string what = failure && !failure->what.empty() ? preposition + failure->what : "";
    finding.title = ranks_text(finding.suspects) + " failed" + what + at_site(trace, finding.site);

    add_the_others(evidence, failed.processes, finding);
    RankGroup& group = finding.groups.emplace_back(RankGroup{.ranks = finding.suspects,
                                                             .remark = address_of(trace, failed.processes) + deed,
                                                             .stack = telling_frames(trace, stack)});
    if (group.stack.empty()) group.remark += " " + standing.text;
    if (failure && failure->cause == Failure::Cause::exception) group.exception = exception_text(*failure);

    const std::string story = failure ? failure_text(*failure) : deed;
    const std::string who = ranks_text(finding.suspects);
    if (failed.victims) {
        finding.message = sentence("the library gave up " + standing.text) + " " + sentence(who + " then " + story);
        finding.notes.emplace_back("The trace shows no fault in the calls. The network or a peer may have failed.");
        return;
    }
    CallIndex calls = std::min(first_unwinding_call(trace, first), process.calls.size());
    if (calls > 0 && trace.fingerprint({first, calls - 1}).op == Op::abort) --calls;
    const CallRef last{first, calls - 1};
    const std::string when = calls == 0
                                 ? "before any collective"
                                 : "after " + call_name_and_site(trace, trace.parent(last) ? trace.parent(last) : last);
    finding.message = sentence(who + " " + story) + " That was " + when + ".";
    if (aborted) finding.help = "the program or a library chose to abort; read what this rank printed just before.";
    if (failure && failure->unwinding && calls < process.calls.size()) {
        finding.notes.push_back("While it handled the exception, it called " +
                                call_name_and_site(trace, {first, calls}) +
                                ", which the others did not. So the exception may never have been printed.");
    }
}

void tell_ending(const Evidence& evidence, const Stall& stall, Finding& finding) {
    const Trace& trace = evidence.trace;
    const Standing& waiting = evidence.standing(stall.first_waiter);
    const std::string waiters = ranks_text(ranks_of(trace, stall.waiters));
    const std::string stalled = ranks_text(finding.suspects);
    const bool present = is_alive(waiting.fate) && finding.severity != Severity::error;
    const char* const waited = !present ? " waited " : stall.waiters.size() == 1 ? " has waited " : " have waited ";
    finding.title = waiters + waited + duration_text(waiting.for_ns) + " for " + stalled +
                    (finding.call ? " in " + call_title(trace, finding.call) : "");
    add_the_others(evidence, stall.stalled, finding);
    const auto frames_of = [&](ProcessId id) {
        const std::vector<const ThreadStack*> threads = telling_threads(trace, id);
        return threads.empty() ? uint64_t{0} : place_of(path_of(trace, no_id, threads.front()->stack));
    };
    std::vector<Processes> crowds = group_by(stall.stalled, frames_of);
    std::ranges::stable_sort(crowds, {}, &Processes::size);
    for (size_t crowd = 0; crowd < std::min(crowds.size(), most_stacks); ++crowd)
        add_stalled(evidence, crowds[crowd], finding);

    const bool one = stall.stalled.size() == 1;
    finding.message = sentence(stalled + (present ? (one ? " is" : " are") : (one ? " was" : " were")) + " in no call");
    if (finding.severity == Severity::error) {
        finding.message += " " + timeout_text(evidence, stall.first_waiter);
    } else {
        finding.message +=
            std::string{one ? " It" : " They"} + (present ? " may just be slow." : " may just have been slow.");
    }
    if (crowds.size() > most_stacks) finding.notes.emplace_back("lockstep stacks shows where the rest of them are.");
    note_parting(evidence, stall.stalled.front(), finding);
}

void tell_ending(const Evidence& evidence, const Interruption& interruption, Finding& finding) {
    finding.title = "the job was ended before it finished";
    finding.groups = rows_of_endings(evidence);
    finding.message = "The calls agree as far as they got.";
    finding.help = "if the job hung, lockstep stacks shows where; if not, look at whatever ended it.";
    if (interruption.vanished.empty()) return;
    finding.notes.push_back(sentence("only " + ranks_text(ranks_of(evidence.trace, interruption.vanished)) +
                                     " had no chance to see the end coming, as with SIGKILL") +
                            " The kernel sends that when memory runs out; its log would say so.");
}

}  // namespace lockstep
