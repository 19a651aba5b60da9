#include <algorithm>
#include <map>
#include <set>

#include "analysis/call_fields.hpp"
#include "analysis/checks/checks.hpp"
#include "analysis/statistics.hpp"
#include "model/hash.hpp"
#include "model/text.hpp"

namespace lockstep {
namespace {

Case gap_case(const Gap& gap, std::vector<int32_t> ranks) {
    static constexpr const char* titles[] = {"some calls are not in the trace", "the oldest calls were dropped",
                                             "the record ends early", "some detail is not in the trace"};
    Case found = case_titled(Kind::coverage_gap, gap.kind == GapKind::detail ? Severity::note : Severity::warning,
                             std::string{"coverage gap: "} + titles[static_cast<size_t>(gap.kind)]);
    std::ranges::sort(ranks);
    ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
    if (!ranks.empty()) found.finding.title += " (" + ranks_text(ranks) + ")";
    found.finding.message = gap.text;
    return found;
}

// Ranks only learn inside the call whether their lengths differ, so every reduction goes through "pad".
bool is_shorter_than_another(const Evidence& evidence, CallRef call) {
    const Trace& trace = evidence.trace;
    const auto bytes_of = [&](CallRef each) {
        const Buffer* const buffer = each ? trace.fingerprint(each).primary() : nullptr;
        return buffer ? buffer->bytes().value_or(0) : 0;
    };
    const CommId comm = trace.context(call).comm;
    const uint32_t column = comm == no_id ? no_id : evidence.analysis.alignments[comm].column_of(trace, call);
    if (column == no_id) return false;
    const int64_t own = bytes_of(call);
    return std::ranges::any_of(evidence.analysis.alignments[comm].calls_at(trace, column),
                               [&](CallRef other) { return bytes_of(other) > own; });
}

void check_unrecorded_ranks(const Trace& trace, Casebook& book) {
    // Whoever made the trace may have said so already, and knows better why.
    if (std::ranges::any_of(trace.gaps, [](const Gap& gap) { return gap.kind == GapKind::cut_short; })) return;
    std::map<int32_t, std::set<int32_t>> by_world;
    for (const Comm& comm : trace.comms) {
        for (const Member& member : comm.members) {
            if (comm.matchable && member.process == no_id && member.world_rank != unknown_rank)
                by_world[comm.world].insert(member.world_rank);
        }
    }
    for (const Process& process : trace.processes) {
        if (by_world.contains(process.world)) by_world[process.world].erase(process.rank);
    }
    for (const auto& [world, ranks] : by_world) {
        if (ranks.empty() || trace.running()) continue;
        const std::string who = ranks_text(std::vector<int32_t>{ranks.begin(), ranks.end()});
        // A rank that fails in its first call can end the job while others are still in MPI_Init.
        const bool ended_early = std::ranges::any_of(trace.processes, [](const Process& process) {
            const EndKind end = process.ending.kind;
            return end == EndKind::aborted || end == EndKind::crashed;
        });
        Case found = case_titled(Kind::coverage_gap, ended_early ? Severity::note : Severity::warning,
                                 "coverage gap: no record of " + who);
        found.finding.world = world;
        found.finding.message =
            sentence("the calls of " + who + " could not be checked") +
            (ended_early ? " The job may have ended while it was starting there." : "") +
            (trace.source.empty() ? " If a host kept its spool on a disk of its own, add it with lockstep merge."
                                  : " Import the files of all ranks together.");
        book.add(std::move(found));
    }
}

// The checker went on without a rank that lagged too far, or whose record came too late.
void check_late_records(const Evidence& evidence, Casebook& book) {
    for (CommId id = 0; id < evidence.trace.comms.size(); ++id) {
        const Comm& comm = evidence.trace.comms[id];
        const CommState* const state = evidence.state.of(comm);
        const auto lost_calls = [&](const Member& member) {
            return member.process != no_id && !evidence.trace.processes[member.process].losses.empty();
        };
        if (!state || !evidence.matchings[id].interrupted || std::ranges::any_of(comm.members, lost_calls)) continue;
        return book.add(gap_case({GapKind::detail, "Some calls on " + comm.name +
                                                       " were not compared, because one rank's record of them came "
                                                       "long after the others', or has gaps."},
                                 {}));
    }
}

}  // namespace

void check_coverage(const Evidence& evidence, Casebook& book) {
    std::map<std::pair<GapKind, std::string>, std::vector<int32_t>> ranks_by_gap;
    for (const Gap& gap : evidence.trace.gaps) ranks_by_gap[{gap.kind, gap.text}];
    for (const Process& process : evidence.trace.processes) {
        for (const Gap& gap : process.gaps) ranks_by_gap[{gap.kind, gap.text}].push_back(process.rank);
    }
    for (const auto& [gap, ranks] : ranks_by_gap) book.add(gap_case({gap.first, gap.second}, ranks));
    check_unrecorded_ranks(evidence.trace, book);
    check_late_records(evidence, book);
}

void check_repairs(const Evidence& evidence, Casebook& book) {
    const Trace& trace = evidence.trace;
    if (std::ranges::all_of(trace.fingerprints, [](const Fingerprint& call) { return call.repair.empty(); })) return;
    Gathering repairs{book, Kind::repaired};
    for (ProcessId id = 0; id < trace.processes.size(); ++id) {
        for (CallRef call{id, 0}; call.index < trace.processes[id].calls.size(); ++call.index) {
            std::string_view repair = trace.fingerprint(call).repair;
            if (repair.empty() || trace.context(call).nesting == Nesting::part) continue;
            if (repair.ends_with("pad") && !is_shorter_than_another(evidence, call)) {
                if (repair == "pad") continue;
                repair = repair.substr(0, repair.rfind('+'));
            }
            if (Case* const found = repairs.add(Severity::warning, call, hash_text(repair)))
                found->finding.message = "The call went through the repair \"" + std::string{repair} + "\".";
        }
    }
    repairs.close();
}

// A job that was killed from outside, with nothing else wrong.
void check_interruption(const Evidence& evidence, Casebook& book) {
    constexpr size_t most_groups = 32;
    const Trace& trace = evidence.trace;
    const auto killed = [](const Process& process) { return process.ending.kind == EndKind::killed; };
    if (book.has_errors() || std::ranges::none_of(trace.processes, killed)) return;
    Case found = case_titled(Kind::died_in_call, Severity::note, "the job was ended before it finished");
    std::map<std::string, size_t> group_of_text;
    for (ProcessId id = 0; id < trace.processes.size(); ++id) {
        const std::string text = ending_text(trace.processes[id].ending) + " " + evidence.analysis.waits[id].text;
        std::vector<RankGroup>& groups = found.finding.groups;
        const auto [entry, added] =
            group_of_text.try_emplace(groups.size() < most_groups ? text : "elsewhere", groups.size());
        if (added) groups.push_back({.remark = entry->first});
        groups[entry->second].ranks.push_back(trace.processes[id].rank);
    }
    for (RankGroup& group : found.finding.groups) std::ranges::sort(group.ranks);
    found.finding.message = "The calls agree as far as they got.";
    found.finding.help = "if the job hung, look at the ranks that were in no call; if not, at whatever ended it.";
    book.add(std::move(found));
}

void check_stragglers(const Evidence& evidence, Casebook& book) {
    constexpr int64_t least_ns = 1'000'000'000;
    const Trace& trace = evidence.trace;
    if (book.has_errors() || trace.processes.size() < 2) return;
    const std::vector<RankTime> ranks = compute_rank_times(trace, evidence.analysis, evidence.state.totals);
    const auto slowest =
        static_cast<ProcessId>(std::ranges::max_element(ranks, {}, &RankTime::caused_ns) - ranks.begin());
    const int64_t caused_ns = ranks[slowest].caused_ns;
    int64_t all_caused_ns = 0;
    for (const RankTime& rank : ranks) all_caused_ns += rank.caused_ns;
    const Process& process = trace.processes[slowest];
    // It must stand out, both among the ranks and within the run.
    if (caused_ns < least_ns || caused_ns < all_caused_ns / 3 * 2 ||
        caused_ns < (process.last_seen_ns - process.calls.enter_ns(0)) / 10)
        return;
    Case found =
        case_titled(Kind::straggler, Severity::note, "the others wait for rank " + std::to_string(process.rank));
    found.finding.world = process.world;
    found.finding.suspects = {process.rank};
    found.finding.message = "It came last to " + counted(ranks[slowest].last_arrivals, "collective") +
                            ", and held the others up for " + duration_text(caused_ns) + ".";
    book.add(std::move(found));
}

}  // namespace lockstep
