#include "analysis/wording/places.hpp"

#include "analysis/call_fields.hpp"
#include "analysis/device_queue.hpp"
#include "analysis/matching/lanes.hpp"
#include "model/text.hpp"

namespace lockstep {
namespace {

std::string wait_text(const Trace& trace, ProcessId process, const Wait& wait, CallRef awaited) {
    std::string text = "in " + wait.function + at_path(trace, wait.site, wait.stack);
    if (wait.targets.empty()) return text;
    const WaitTarget& first = wait.targets.front();
    const std::string peer = first.peer == unknown_rank ? "any rank" : "rank " + std::to_string(first.peer);
    if (first.kind == WaitKind::receive) text += ", for a message from " + peer;
    if (first.kind == WaitKind::send) text += ", sending to " + peer;
    if (first.kind == WaitKind::collective && first.call != no_id)
        text += ", for " + call_name(trace, awaited ? awaited : CallRef{process, first.call});
    const bool is_default =
        first.tag == 0 && first.comm != no_id && trace.comms[first.comm].kind == CommKind::torch_group;
    if (first.kind != WaitKind::collective && first.tag >= 0 && !is_default)
        text += " with tag " + std::to_string(first.tag);
    return wait.targets.size() == 1 ? text : text + " and " + std::to_string(wait.targets.size() - 1) + " more";
}

const char* doing(Activity activity) {
    switch (activity) {
        case Activity::computing: return "computing";
        case Activity::sleeping: return "sleeping";
        case Activity::lock: return "blocked on a lock";
        case Activity::disk: return "waiting for a disk";
        case Activity::socket: return "waiting on a socket";
        case Activity::other_wait: return "waiting";
        case Activity::unknown: break;
    }
    return "here";
}

}  // namespace

std::string activity_text(const ThreadStack& thread, bool present, bool plural) {
    std::string text =
        (present ? (plural ? "are " : "is ") : (plural ? "were " : "was ")) + std::string{doing(thread.activity)};
    if (thread.samples < 2) return text;
    const std::string has = !present ? "had" : plural ? "have" : "has";
    const char* how = " not moved in ";
    if (thread.activity == Activity::computing || (thread.ran && thread.activity == Activity::unknown)) {
        how = " kept running at this line for ";
    } else if (thread.ran) {
        how = thread.activity == Activity::sleeping ? " woken and slept again at this line for "
                                                    : " woken and waited again at this line for ";
    }
    return text + ", and " + has + how + counted(thread.samples, "sample");
}

std::string failure_name(const Failure& failure) {
    switch (failure.cause) {
        case Failure::Cause::crash: return "crashed with " + failure.what;
        case Failure::Cause::exception: return "raised " + failure.what;
        case Failure::Cause::mpi_error: break;
    }
    return "got a fatal error from " + (failure.what.empty() ? "MPI" : failure.what);
}

std::string failure_text(const Failure& failure) {
    return failure_name(failure) + (failure.text.empty() ? "" : ": " + first_line(failure.text));
}

std::string first_line(const std::string& text) { return text.substr(0, text.find('\n')); }

std::string place_text(const Trace& trace, ProcessId process, const Standing& standing, const Wait* wait) {
    if (wait) return wait_text(trace, process, *wait, standing.call);
    if (!standing.call) return "before its first collective";
    const char* const where = standing.presumed                   ? "at or before "
                              : standing.blocked                  ? "in "
                              : goes_unseen(trace, standing.call) ? "after queueing "
                                                                  : "after ";
    return where + call_name_and_site(trace, standing.call);
}

std::string fate_and_place(const Process& process, const Standing& standing) {
    if (has_gap(process, GapKind::cut_short)) return "its record ends " + standing.text;
    if (standing.fate == Fate::unknown && !standing.call && !standing.blocked) return "its log shows no call";
    if (standing.fate == Fate::unknown) return "its log ends " + standing.text;
    return (ended_by_itself(standing.fate) ? ending_text(process.ending) : "last seen") + " " + standing.text;
}

}  // namespace lockstep
