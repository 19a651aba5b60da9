#include "analysis/outcome.hpp"

#include <algorithm>
#include <map>

#include "analysis/matching/lanes.hpp"
#include "analysis/standing.hpp"
#include "analysis/unwinding.hpp"

namespace lockstep {
namespace {

JobOutcome outcome_of(const Process& process) {
    switch (fate_after(process.ending)) {
        case Fate::running:
        case Fate::waiting: return JobOutcome::running;
        case Fate::finished: return JobOutcome::succeeded;
        case Fate::failed:
        case Fate::died:
        case Fate::stopped: return JobOutcome::failed;
        case Fate::killed: break;
        case Fate::unknown: return failure_of(process) ? JobOutcome::failed : JobOutcome::unknown;
    }
    if (const Failure* const failure = failure_of(process); failure && !failure->unwinding) return JobOutcome::failed;
    // A process whose spool is lost seems to have vanished.
    return process.ending.code == 0 && has_gap(process, GapKind::cut_short) ? JobOutcome::unknown : JobOutcome::killed;
}

bool lacks_a_rank(const Trace& trace) {
    std::map<int32_t, int32_t> unseen;
    for (const Process& process : trace.processes)
        --unseen.try_emplace(process.world, process.world_size).first->second;
    return unseen.empty() || std::ranges::any_of(unseen, [](const auto& world) { return world.second > 0; });
}

}  // namespace

JobOutcome job_outcome(const Trace& trace) {
    // Launchers kill the other ranks when one fails, so failure comes before being killed.
    for (const JobOutcome outcome :
         {JobOutcome::running, JobOutcome::failed, JobOutcome::killed, JobOutcome::unknown}) {
        const auto has_it = [&](const Process& process) { return outcome_of(process) == outcome; };
        if (std::ranges::any_of(trace.processes, has_it)) return outcome;
    }
    return lacks_a_rank(trace) ? JobOutcome::unknown : JobOutcome::succeeded;
}

std::string_view outcome_name(JobOutcome outcome) {
    constexpr std::string_view names[] = {"succeeded", "failed", "killed", "running", "unknown"};
    return names[static_cast<size_t>(outcome)];
}

std::string_view bad_outcome_text(JobOutcome outcome) {
    return outcome == JobOutcome::failed ? "the job failed" : outcome == JobOutcome::killed ? "the job was killed" : "";
}

}  // namespace lockstep
