#include "analysis/checker/state.hpp"

#include <algorithm>

namespace lockstep {
namespace {

bool row_fits(const Walk& walk, size_t member, const Lane& lane) {
    int64_t column = 0, position = 0;
    for (const Alignment::Segment& segment : walk.rows[member]) {
        if (segment.column < column || segment.position != position || segment.length == 0) return false;
        column = int64_t{segment.column} + segment.length;
        position += segment.length;
    }
    return column <= walk.column && position == walk.positions[member] && position <= lane.size();
}

bool comm_fits(const CommState& state, const Comm& comm) {
    const Walk& walk = state.lineup.walk;
    const size_t members = comm.members.size();
    if (walk.rows.size() != members || walk.positions.size() != members || state.turn_balances.size() > members)
        return false;
    int64_t calls = 0;
    for (size_t member = 0; member < members; ++member) {
        if (!row_fits(walk, member, comm.members[member].calls)) return false;
        calls += walk.positions[member];
    }
    return walk.column <= calls && std::ranges::all_of(walk.edits, [&](const Edit& edit) {
               return int64_t{edit.column} + edit.length <= walk.column;
           });
}

}  // namespace

void Page::add_seqs(int64_t comm, NumberSet::Run more) {
    NumberSet::Run& known = seqs.try_emplace(comm, more).first->second;
    known = {std::min(known.first, more.first), std::max(known.end, more.end)};
}

bool CheckerState::fits(const Trace& excerpt) const {
    const size_t processes = excerpt.processes.size();
    if (read.size() > processes || unjudged.size() != read.size() || totals.ranks.size() > processes) return false;
    const auto is_process = [&](ProcessId id) { return id < processes; };
    const auto fault_fits = [&](const MessageFault& fault) { return std::ranges::all_of(fault.suspects, is_process); };
    const auto log_fits = [](const LogProgress& log) {
        return log.read >= log.unjudged.end() && log.unbroken_from >= 0;
    };
    if (!std::ranges::all_of(messages.faults, fault_fits) || !std::ranges::all_of(messages.logs, log_fits))
        return false;
    if (calls_that_fit < threshold::least_round_calls) return false;
    return std::ranges::all_of(excerpt.comms,
                               [&](const Comm& comm) { return !of(comm) || comm_fits(*of(comm), comm); });
}

}  // namespace lockstep
