#pragma once

#include <string>
#include <vector>

#include "analysis/strict_run.hpp"
#include "replay/replay.hpp"

namespace lockstep::replay {

// A Selection, resolved against a trace.
struct Scope {
    int32_t world = 0;
    std::string title;
    std::vector<ColumnRange> ranges;  // may overlap
    std::vector<ColumnRange> focus;   // those that were asked for, without the calls that come with them
    std::vector<CallRef> outsiders;   // calls from ranks that have no such communicator
    const Finding* finding = nullptr;
    // Besides those between the selected calls, the messages of these findings are replayed. Causes come first.
    std::vector<const Finding*> findings;
    std::vector<Hold> cycle;  // of a possible deadlock with messages in it
};

[[nodiscard]] Scope select_calls(const Trace& trace, const Analysis& analysis, const Request& request);

// The column that shows a call, or the composite that it is a part of. Its comm is no_id if there is none.
[[nodiscard]] ColumnRange column_of(const Trace& trace, const Analysis& analysis, CallRef call);

}  // namespace lockstep::replay
