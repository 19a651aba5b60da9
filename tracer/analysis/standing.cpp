#include "analysis/standing.hpp"

#include "analysis/matching/lanes.hpp"

namespace lockstep {

Fate fate_after(Ending ending) {
    switch (ending.kind) {
        case EndKind::running: return Fate::running;
        case EndKind::exited: return ending.code == 0 ? Fate::finished : Fate::failed;
        case EndKind::aborted:
        case EndKind::crashed: return Fate::died;
        case EndKind::killed: return Fate::killed;
        case EndKind::guard: return Fate::stopped;
        case EndKind::unknown: break;
    }
    return Fate::unknown;
}

std::vector<Standing> fates_of(const Trace& trace) {
    std::vector<Standing> standings(trace.processes.size());
    for (ProcessId id = 0; id < standings.size(); ++id)
        standings[id] = {.fate = fate_after(trace.processes[id].ending), .finalizing = finalizing(trace, id)};
    return standings;
}

}  // namespace lockstep
