#include "analysis/wording/places.hpp"

#include "analysis/call_fields.hpp"
#include "analysis/matching/lanes.hpp"
#include "model/text.hpp"

namespace lockstep {
namespace {

std::string wait_text(const Trace& trace, ProcessId process, const Wait& wait) {
    std::string text = "in " + wait.function + at_site(trace, wait.site);
    if (wait.targets.empty()) return text;
    const WaitTarget& first = wait.targets.front();
    const std::string peer = first.peer == unknown_rank ? "any rank" : "rank " + std::to_string(first.peer);
    if (first.kind == WaitKind::receive) text += ", for a message from " + peer;
    if (first.kind == WaitKind::send) text += ", sending to " + peer;
    if (first.kind == WaitKind::collective && first.call != no_id)
        text += ", for " + call_name(trace, {process, first.call});
    if (first.kind != WaitKind::collective && first.tag >= 0) text += " with tag " + std::to_string(first.tag);
    return wait.targets.size() == 1 ? text : text + " and " + std::to_string(wait.targets.size() - 1) + " more";
}

}  // namespace

std::string place_text(const Trace& trace, ProcessId process, const Standing& standing, const Wait* wait) {
    if (wait) return wait_text(trace, process, *wait);
    if (!standing.call) return "before its first collective";
    return (standing.blocked ? "in " : "after ") + call_name_and_site(trace, standing.call);
}

std::string fate_and_place(const Process& process, const Standing& standing) {
    if (has_gap(process, GapKind::cut_short)) return "its record ends " + standing.text;
    if (standing.fate == Fate::unknown) return "its log ends " + standing.text;
    return (ended_by_itself(standing.fate) ? ending_text(process.ending) : "last seen") + " " + standing.text;
}

}  // namespace lockstep
