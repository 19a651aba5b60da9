#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "analysis/matching/walk.hpp"
#include "analysis/messages/progress.hpp"
#include "analysis/statistics.hpp"
#include "analysis/thresholds.hpp"
#include "model/finding.hpp"
#include "model/number_set.hpp"

namespace lockstep {

// Raise it with any change to a verdict or to what the state means. Traces are then judged again.
inline constexpr int checker_version = 4;

// A fault, by the call at which it was first counted.
struct FaultKey {
    ProcessId process = 0;
    CallNumber call = 0;
    Kind kind = Kind::op_mismatch;

    auto operator<=>(const FaultKey&) const = default;
};

struct CommState {
    Lineup lineup;                        // of its kept calls below the watermark
    std::vector<uint64_t> turn_balances;  // of its forgotten calls; see checks/turns.hpp
    // Its unjudged calls are just those above the watermark. None is missing there or has a fault, so a skim may go on.
    bool in_line = false;
};

// The calls that were judged one after the other, so many that they fit in memory. They are whole columns, and so can
// be lined up and shown without the rest.
struct Page {
    int64_t calls = 0;
    std::map<int64_t, NumberSet::Run> seqs;  // by Comm::number, or no_comm; empty if they are too many to list
    CallSet judged;                          // the calls of this page and all earlier ones

    static constexpr int64_t no_comm = -1;
    static constexpr size_t most_comms_listed = 256;

    void add_seqs(int64_t comm, NumberSet::Run more);
};

// What the checker remembers of the calls that it has read. Each of them is in one of three states:
//   unjudged   it is above its communicator's watermark, or something in its column has yet to return
//   judged     its faults have been counted, but a finding or a later check needs the call itself
//   forgotten  only the counts and the totals tell of it
// A column's calls are all in one state, so the kept calls line up among themselves as they did among all.
struct CheckerState {
    std::vector<CallNumber> read;  // by ProcessId: the first call that has not been read
    CallSet kept;                  // those not forgotten
    CallSet unjudged;
    CallSet shown;  // the kept calls that findings are about

    std::map<int64_t, CommState> comms;  // by Comm::number
    NumberSet retired_comms;             // freed, and forgotten with all their calls
    std::map<FaultKey, int64_t> counts;  // how often each fault occurred in judged and forgotten calls
    Totals totals;                       // of the forgotten calls
    Page open_page;                      // without `judged`
    MessageProgress messages;

    int64_t calls_that_fit = threshold::round_calls;  // in a round's memory, if they are like the last round's

    [[nodiscard]] bool has_judged(ProcessId process, CallNumber call) const {
        return process < read.size() && call < read[process] && !unjudged[process].contains(call);
    }
    [[nodiscard]] const CommState* of(const Comm& comm) const {
        const auto found = comms.find(comm.number);
        return found == comms.end() ? nullptr : &found->second;
    }
    // Whether every index in it is in range for an excerpt with its kept calls. It may come from a damaged file.
    [[nodiscard]] bool fits(const Trace& excerpt) const;
};

}  // namespace lockstep
