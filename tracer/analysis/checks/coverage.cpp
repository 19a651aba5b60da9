#include <algorithm>
#include <map>
#include <set>

#include "analysis/checks/checks.hpp"

namespace lockstep {
namespace {

void check_recorded_gaps(const Trace& trace, Casebook& book) {
    std::map<std::pair<GapKind, std::string>, std::set<int32_t>> ranks_by_gap;
    for (const Gap& gap : trace.gaps) ranks_by_gap[{gap.kind, gap.text}];
    for (const Process& process : trace.processes) {
        for (const Gap& gap : process.gaps) ranks_by_gap[{gap.kind, gap.text}].insert(process.rank);
    }
    for (const auto& [key, ranks] : ranks_by_gap) {
        const Gap gap{key.first, key.second};
        book.add(case_of_run({Kind::coverage_gap, gap.kind == GapKind::detail ? Severity::note : Severity::warning},
                             RecordedGap{gap, Ranks(ranks.begin(), ranks.end())}));
    }
}

void check_unrecorded_ranks(const Evidence& evidence, Casebook& book) {
    const Trace& trace = evidence.trace;
    // Whoever made the trace may have said so already, and knows better why.
    if (trace.running() || std::ranges::count(trace.gaps, GapKind::cut_short, &Gap::kind) > 0) return;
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
    // A rank that fails in its first call can end the job while others are still in MPI_Init.
    const bool may_not_have_started = evidence.any_process(Fate::died);
    for (const auto& [world, ranks] : by_world) {
        if (ranks.empty()) continue;
        Case found = case_of_run({Kind::coverage_gap, may_not_have_started ? Severity::note : Severity::warning},
                                 UnrecordedRanks{Ranks(ranks.begin(), ranks.end()), may_not_have_started});
        found.finding.world = world;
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
        return book.add(case_of_run({Kind::coverage_gap, Severity::note}, LateRecord{id}));
    }
}

}  // namespace

void check_coverage(const Evidence& evidence, Casebook& book) {
    check_recorded_gaps(evidence.trace, book);
    check_unrecorded_ranks(evidence, book);
    check_late_records(evidence, book);
}

}  // namespace lockstep
