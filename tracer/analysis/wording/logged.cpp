#include "analysis/wording/logged.hpp"

#include <algorithm>
#include <map>

#include "analysis/call_fields.hpp"
#include "analysis/checks/case.hpp"
#include "analysis/unwinding.hpp"
#include "model/text.hpp"

namespace lockstep {
namespace {

constexpr size_t most_places = 32;

constexpr const char* more_evidence =
    "Flight Recorder's dumps (TORCH_NCCL_TRACE_BUFFER_SIZE=2000) or lockstep run would show the calls before it.";

void say(Finding& finding, const std::string& words) {
    finding.message += (finding.message.empty() ? "" : " ") + sentence(words);
}

std::string logged_place(const Evidence& evidence, ProcessId id) {
    const Standing& standing = evidence.standing(id);
    const Process& process = evidence.trace.processes[id];
    if (const CallRef call = evidence.blocking_collective(id)) return "in " + call_name(evidence.trace, call);
    if (standing.blocked) return standing.text;
    if (process.calls.empty() && failure_of(process)) return failure_of(process)->text;
    return process.exits_known ? "no unfinished call is shown" : "its log ends " + standing.text;
}

// The watchdog's lines name no peer, so whether these wait for each other is a guess.
void hint_at_crossed_messages(const Evidence& evidence, Finding& finding) {
    std::map<std::string, std::vector<ProcessId>> by_function;
    for (ProcessId id = 0; id < evidence.trace.processes.size(); ++id) {
        for (const Wait& wait : evidence.trace.processes[id].waits) {
            if (wait.targets.empty()) by_function[wait.function].push_back(id);
        }
    }
    for (const auto& [function, what] : {std::pair{"Recv", "receive"}, {"Send", "send"}}) {
        if (by_function[function].size() < 2) continue;
        finding.notes.push_back(sentence(ranks_text(ranks_of(evidence.trace, by_function[function])) +
                                         " each stood in a " + what +
                                         ", so they may wait for each other. The log does not name their peers"));
        finding.help =
            "check that these ranks order their sends and receives so that each meets its partner, or launch them "
            "together with batch_isend_irecv. Flight Recorder's dumps (TORCH_NCCL_TRACE_BUFFER_SIZE=2000) name the "
            "peers.";
    }
}

std::vector<RankGroup> rows_of_places(const Evidence& evidence) {
    std::vector<RankGroup> rows;
    std::map<std::pair<std::string, FingerprintId>, size_t> row_of_place;
    for (ProcessId id = 0; id < evidence.trace.processes.size(); ++id) {
        const Process& process = evidence.trace.processes[id];
        CallRef call = evidence.blocking_collective(id);
        std::string place = logged_place(evidence, id);
        if (rows.size() >= most_places) std::tie(call, place) = std::pair{CallRef{}, "elsewhere"};
        const auto [entry, added] =
            row_of_place.try_emplace({place, call ? evidence.trace.context(call).fingerprint : no_id}, rows.size());
        if (added) rows.push_back({.call = call, .remark = place});
        rows[entry->second].ranks.push_back(process.rank);
    }
    return rows;
}

// What the members of a call's group had done with it.
struct Attendance {
    Ranks waiting;
    Ranks finished;
    Ranks elsewhere;
    Ranks unseen;
    bool all_named = true;
    bool dtypes_known = true;
};

Attendance attendance_at(const Evidence& evidence, const Finding& finding) {
    const Trace& trace = evidence.trace;
    const Comm& comm = trace.comms[finding.comm];
    Attendance all;
    for (uint32_t member = 0; member < comm.members.size(); ++member) {
        const Member& who = comm.members[member];
        all.all_named &= who.world_rank != unknown_rank;
        if (who.world_rank == unknown_rank) continue;
        const CallRef call = evidence.analysis.alignments[finding.comm].call_at(trace, member, finding.column);
        const Fingerprint* const arguments = call ? &trace.fingerprint(call) : nullptr;
        if (arguments && arguments->op != Op::barrier)
            all.dtypes_known &= arguments->primary() && arguments->primary()->dtype() != Dtype::unknown;
        (who.process == no_id                                        ? all.unseen
         : call && trace.exit_ns(call)                               ? all.finished
         : call && evidence.blocking_collective(who.process) == call ? all.waiting
                                                                     : all.elsewhere)
            .push_back(who.world_rank);
    }
    for (Ranks* const ranks : {&all.waiting, &all.finished, &all.elsewhere, &all.unseen}) std::ranges::sort(*ranks);
    return all;
}

// How the ranks wait, beyond the call at hand.
struct Surroundings {
    bool maybe_same_group = false;  // some rank waits on one that the log does not tell apart from this
    bool order_unknown = false;     // one rank timed out on several
    Ranks idle;
};

Surroundings surroundings_of(const Evidence& evidence, CommId comm) {
    const auto is_unnamed = [&](CommId id) {
        return evidence.trace.comms[id].name.find("unnamed") != std::string::npos;
    };
    Surroundings around;
    for (ProcessId id = 0; id < evidence.trace.processes.size(); ++id) {
        const Process& process = evidence.trace.processes[id];
        const CallRef call = evidence.blocking_collective(id);
        const CommId theirs = call ? evidence.trace.context(call).comm : comm;
        around.maybe_same_group |= theirs != comm && (is_unnamed(theirs) || is_unnamed(comm));
        around.order_unknown |=
            std::ranges::count_if(process.details, [](const auto& each) { return each.second.error.has_value(); }) > 1;
        if (!evidence.standing(id).blocked) around.idle.push_back(process.rank);
    }
    return around;
}

void tell_unseen_members(const Attendance& all, const Surroundings& around, Finding& finding) {
    if (around.maybe_same_group) {
        say(finding,
            "Other ranks wait in calls that the log does not tie to this group. If they are on it, the ranks are "
            "out of step by #" +
                std::to_string(finding.seq) + "; if not, one call may hold up the others");
    }
    say(finding, "The log shows nothing of " +
                     (all.unseen.empty() ? "the group's other ranks" : ranks_text(all.unseen)) +
                     " there. A rank that never makes the call does not time out, and may print nothing");
    if (!around.idle.empty())
        say(finding, "No timeout of " + ranks_text(around.idle) + " is shown, so look there first");
    finding.help = "import the logs of all ranks; if a rank has no timeout there either, find out what it was doing.";
}

void tell_stuck_call(const Evidence& evidence, Finding& finding) {
    const Attendance all = attendance_at(evidence, finding);
    const Surroundings around = surroundings_of(evidence, finding.comm);
    const bool alone = all.waiting.size() < 2;
    say(finding,
        ranks_text(all.waiting) + " had not finished it" + (alone ? "" : ", and agree in all that the log shows"));
    if (all.finished.empty() && all.elsewhere.empty() && (alone || !all.unseen.empty() || !all.all_named))
        return tell_unseen_members(all, around, finding);
    if (!all.finished.empty()) {
        say(finding,
            ranks_text(all.finished) +
                " had, so either the ranks' calls differed here or earlier, or a device or a link failed in mid-call");
    }
    if (!all.elsewhere.empty())
        say(finding, ranks_text(all.elsewhere) + " had not come to it, and may have skipped it or put it off");
    if (around.order_unknown)
        say(finding, "Calls on other groups timed out too, and the ranks may have queued them in different orders");
    if (around.order_unknown || !all.elsewhere.empty() || (!all.finished.empty() && !all.dtypes_known)) {
        finding.help = std::string{"look for calls that only some ranks make, or make in another order. "} +
                       (all.dtypes_known ? "lockstep run shows more." : more_evidence);
    } else {
        finding.help = std::string{"check that the ranks pass the same "} + (all.dtypes_known ? "" : "dtype, ") +
                       "root and reduction operation, which the log does not show; then look at the devices and the "
                       "network, with dmesg, nvidia-smi and NCCL_DEBUG=WARN.";
        if (!all.dtypes_known) {
            finding.notes.emplace_back(
                "The log does not say how many ranks there are. One that never made the call may "
                "have printed nothing.");
        }
    }
}

}  // namespace

void tell_logged(const Evidence& evidence, const UnseenCause& drift, Finding& finding) {
    const Trace& trace = evidence.trace;
    finding.title = "ranks out of step on " + trace.comms[finding.comm].title() + " by #" + std::to_string(finding.seq);
    finding.groups = rows_of_places(evidence);
    say(finding, ranks_text(drift.lacking) + " timed out in " + call_name(trace, finding.call) + ", which " +
                     ranks_text(drift.having) + " had finished, with the calls up to #" +
                     std::to_string(drift.noticed_at_seq - 1));
    say(finding, "So the ranks probably made different calls under these numbers, from #" +
                     std::to_string(finding.seq) + " or earlier");
    finding.help = std::string{"look for a call that only some ranks make, as in saving a checkpoint or logging. "} +
                   more_evidence;
}

void tell_logged(const Evidence& evidence, const StuckCall& stuck, Finding& finding) {
    finding.groups = rows_of_places(evidence);
    if (stuck.gave_up != no_id) {
        finding.notes.push_back(failure_of(evidence.trace.processes[stuck.gave_up])->text);
    } else {
        finding.notes.emplace_back("No timeout is shown, so the job may still have been at work when this was saved.");
    }
    if (finding.kind == Kind::call_mismatch) {
        finding.title = "mismatch reported by PyTorch";
        say(finding, "PyTorch refused a call, and the log does not show which");
        finding.help = "import the whole of PyTorch's error.";
    } else if (finding.kind == Kind::missing_rank) {
        finding.title = "missing rank in a send or receive";
        say(finding, ranks_text(finding.suspects) + " had queued nothing to match it");
        finding.help = "every send needs a receive on its peer, in the same order; find out what that rank was doing.";
    } else if (finding.call) {
        tell_stuck_call(evidence, finding);
        hint_at_crossed_messages(evidence, finding);
    } else {
        finding.title = std::string{info(finding.kind).title} + " the log does not show its cause";
        say(finding, "No collective that the log shows is at fault");
        finding.help =
            "import the logs of all ranks with Flight Recorder's dumps (TORCH_NCCL_TRACE_BUFFER_SIZE=2000), or "
            "run the job under lockstep run.";
        hint_at_crossed_messages(evidence, finding);
    }
}

void tell_logged(const Evidence& evidence, const LibraryError& /*refusal*/, Finding& finding) {
    say(finding, evidence.error(finding.call)->text);
    if (finding.kind == Kind::call_mismatch)
        finding.title = "mismatch reported at " + call_name(evidence.trace, finding.call);
}

}  // namespace lockstep
