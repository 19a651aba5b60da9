#include <algorithm>

#include "analysis/checks/checks.hpp"
#include "analysis/statistics.hpp"
#include "analysis/thresholds.hpp"

namespace lockstep {

void check_stragglers(const Evidence& evidence, Casebook& book) {
    const Trace& trace = evidence.trace;
    if (trace.processes.size() < 2) return;
    const std::vector<RankTime> ranks = compute_rank_times(trace, evidence.analysis, evidence.state.totals);
    const auto slowest = std::ranges::max_element(ranks, {}, &RankTime::caused_ns);
    if (slowest->caused_ns < threshold::least_straggling_ns) return;
    int64_t all_caused_ns = 0;
    for (const RankTime& rank : ranks) all_caused_ns += rank.caused_ns;
    const Process& process = trace.processes[slowest - ranks.begin()];
    const int64_t run_ns = process.last_seen_ns - (process.calls.empty() ? 0 : process.calls.enter_ns(0));
    if (slowest->caused_ns < threshold::stragglers_share_of_waiting(all_caused_ns) ||
        slowest->caused_ns < threshold::stragglers_share_of_run(run_ns))
        return;
    Case found = case_of_run({Kind::straggler}, Straggler{slowest->last_arrivals, slowest->caused_ns,
                                                          slowest->by_messages_ns, slowest->loss});
    found.finding.world = process.world;
    found.finding.suspects = {process.rank};
    found.unless.error = true;
    book.add(std::move(found));
}

}  // namespace lockstep
