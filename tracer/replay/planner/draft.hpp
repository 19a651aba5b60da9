#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "replay/plan/plan.hpp"
#include "replay/planner/grounds.hpp"
#include "replay/planner/selection.hpp"
#include "replay/replay.hpp"

namespace lockstep::replay {

// A plan in the making.
class Draft {
public:
    Plan plan;
    bool shrunk = false;
    // Ranks whose calls are put in the order that the others have.
    std::vector<int32_t> ranks_to_reorder;
    // By collective: the one end of a faulty message that a finding blames.
    std::unordered_map<uint32_t, uint32_t> odd_ends;
    // By collective: why its arguments do not show which ones were meant.
    std::unordered_map<uint32_t, std::string_view> doubts;

    // Equal arguments get one id. It invalidates references to plan.arguments.
    uint32_t intern(Fingerprint arguments);
    // These add a sentence to plan.notes or plan.changes, unless it is there. Past a screenful, they only count.
    void note(const std::string& sentence);
    void change(const std::string& sentence);
    // "ranks 0-1,3", as the trace numbers them.
    [[nodiscard]] std::string ranks_text(std::span<const int32_t> ranks) const;

private:
    std::unordered_map<uint64_t, uint32_t> argument_ids_;
    size_t changes_ = 0;
};

// The steps of make_plan, in order.

// Copies the selected calls out of the trace, in a form that MPI can run.
[[nodiscard]] Draft extract(const Trace& trace, const Analysis& analysis, const Scope& scope, const Request& request);
void apply_edits(Draft& draft, std::span<const Edit> edits, const Scope& scope);
void shrink(Draft& draft, const Scope& scope, const Request& request);
// Finds each collective's fault and its right arguments, and makes up the calls of ranks that have no record.
void judge(Draft& draft);
// Throws where the trace does not determine a fix.
void apply_fixes(Draft& draft, const Grounds& grounds, const Request& request);
// Drops the steps of calls that no longer happen, and places those that were added.
void settle_order(Draft& draft);
// Keeps a message that is not at fault from hanging the replay, and makes the blocking ones block again.
void settle_waits(Draft& draft);
void check_memory(const Plan& plan, const Request& request);
void attach_data(Draft& draft, const Trace& trace, const Request& request, const DataReader& read_data);

// A start passes what its request was made with, whatever has been done to either.
void align_starts_with_requests(Draft& draft);

// Whether the buffers of a call with this many bytes, on each of this many ranks, fit in memory.
[[nodiscard]] bool fits_in_memory(int64_t bytes, int32_t ranks, const Request& request);

}  // namespace lockstep::replay
