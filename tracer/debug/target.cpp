#include "debug/target.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/checker/checked_run.hpp"

namespace lockstep::debug {
namespace {

const Excerpt& verdict_of(const Record& record) { return *record.file().run().verdict(); }

bool is_suspect(const Record& record, const Finding& finding) {
    return std::ranges::count(finding.suspects, record.process().rank) > 0;
}

bool takes_part(const Record& record, const Finding& finding) {
    const auto lists_rank = [&](const RankGroup& group) {
        return std::ranges::count(group.ranks, record.process().rank) > 0;
    };
    return finding.world == record.process().world &&
           (is_suspect(record, finding) || std::ranges::any_of(finding.groups, lists_rank));
}

// In the verdict's trace. Where the rank has skipped the call, it is the one that it made next.
CallRef call_in(const Record& record, const Finding& finding) {
    const auto& [trace, analysis] = verdict_of(record);
    if (finding.call.process == record.id()) return finding.call;
    for (const RankGroup& group : finding.groups) {
        if (group.call.process == record.id()) return group.call;
    }
    if (finding.comm != no_id && finding.column != no_id) {
        const std::vector<Member>& members = trace.comms[finding.comm].members;
        const auto own = std::ranges::find(members, record.id(), &Member::process);
        if (own != members.end())
            return analysis.alignments[finding.comm].call_from(trace, own - members.begin(), finding.column);
    }
    // A group shows only its first rank's call, as for those who called from outside a communicator.
    for (const RankGroup& group : finding.groups) {
        if (!group.call || std::ranges::count(group.ranks, record.process().rank) == 0) continue;
        for (CallRef call{record.id(), 0}; call.index < trace.processes[call.process].calls.size(); ++call.index) {
            const CallContext &own = trace.context(call), &shown = trace.context(group.call);
            if (own.fingerprint == shown.fingerprint && own.stack == shown.stack && own.comm == shown.comm) return call;
        }
    }
    return {};
}

std::optional<size_t> step_in(const Record& record, const Finding& finding) {
    Step wanted{.call = same_call(call_in(record, finding), verdict_of(record).trace, record.trace())};
    for (const RankGroup& group : finding.groups) {
        if (!group.message || group.message->process != record.id() || !record.trace().messages) continue;
        const LogId log = group.message->log;
        wanted = {.message = {log, record.trace().messages->logs[log].index_of(group.message->number)}};
        break;
    }
    const auto found = std::ranges::find(record.steps(), wanted);
    return found != record.steps().end() ? std::optional<size_t>{found - record.steps().begin()} : std::nullopt;
}

// Its place among the steps, or their number if the rank did not make it.
int64_t place_of_call(const Record& record, uint64_t comm, int64_t seq) {
    const auto is_it = [&](Step step) {
        const Attempt made = record.attempt(step);
        return step.call && made.comm == comm && made.seq == seq && made.nesting != Nesting::part;
    };
    return seq < 0 ? -1 : std::ranges::find_if(record.steps(), is_it) - record.steps().begin();
}

// A debugger cannot step back. So this is the last step before the skipped call, if the rank made as many since the
// call before it as a rank that did not skip it.
std::optional<size_t> step_before_skip(const Record& record, const Finding& finding) {
    if (finding.kind != Kind::missing_rank || !is_suspect(record, finding) || finding.comm == no_id)
        return std::nullopt;
    if (!finding.call || finding.call.process == record.id()) return std::nullopt;
    const Trace& trace = verdict_of(record).trace;
    const uint64_t comm = trace.comms[finding.comm].identity;
    const int64_t seq = trace.seq(finding.call);
    const Record other{record.file(), finding.call.process};
    const int64_t between = place_of_call(other, comm, seq) - place_of_call(other, comm, seq - 1) - 1;
    const int64_t place =
        std::min(place_of_call(record, comm, seq - 1) + between, place_of_call(record, comm, seq) - 1);
    return place >= 0 && place + 1 < std::ssize(record.steps()) ? std::optional<size_t>{place} : std::nullopt;
}

// What the rank did wrong itself comes before what it only suffered.
const Finding* first_finding(const Record& record) {
    const Finding* first = nullptr;
    for (const Finding& each : verdict_of(record).analysis.findings) {
        if (each.severity == Severity::note || !takes_part(record, each)) continue;
        if (is_suspect(record, each) && each.follows == 0) return &each;
        if (first == nullptr) first = &each;
    }
    return first;
}

}  // namespace

Target find_target(const Record& record, const Finding* finding) {
    if (finding == nullptr) finding = first_finding(record);
    const Standing& standing = verdict_of(record).analysis.waits[record.id()];
    const std::string named = finding != nullptr ? fmt::format("finding {}: {}", finding->id, finding->title) : "";
    // Such a finding shows the call in which the others wait, and the last one that this rank got through.
    const bool is_about_its_end = finding != nullptr && is_suspect(record, *finding) &&
                                  (finding->kind == Kind::rank_failed || finding->kind == Kind::stalled_rank);
    if (finding != nullptr && !is_about_its_end) {
        if (const std::optional<size_t> step = step_before_skip(record, *finding))
            return {step, false, "Step on from here to see it leave out the call of " + named};
        if (const std::optional<size_t> step = step_in(record, *finding)) return {step, false, "This is " + named};
    }
    if (record.steps().empty() || standing.fate == Fate::died || standing.in_mid_call()) return {};
    if (standing.fate == Fate::failed ||
        (finding != nullptr && standing.fate == Fate::finished && !standing.finalizing))
        return {.at_exit = true};
    if (finding == nullptr && standing.fate == Fate::finished) return {0, false, "It is its first call"};
    return {record.steps().size() - 1, false,
            "It is its last recorded call" + (named.empty() ? "" : ". After it comes " + named)};
}

}  // namespace lockstep::debug
