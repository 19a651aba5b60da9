#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analysis/analysis.hpp"
#include "analysis/pulse.hpp"
#include "model/trace.hpp"
#include "viewer/state/parts.hpp"
#include "viewer/state/posted.hpp"

namespace lockstep::viewer {

struct Cause;
struct HangGraph;
struct StackTree;

enum class MarkKind : uint8_t { fault, extra, missing };

// A call that one process got wrong, made in excess or left out.
struct Mark {
    MarkKind kind = MarkKind::fault;
    CallRef call;             // the process's own; where that is missing, a peer's
    int32_t finding = 0;      // the id of the finding that tells of it, or 0
    uint32_t column = no_id;  // set in a Sheet
};

// A send or a receive that a finding is about.
struct MessageMark {
    int32_t finding = 0;
    size_t group = 0;  // in Finding::groups
    Posted message;
    int64_t lead_in_ns = 0;  // when the few messages before it began
};

struct MessageExtent {
    int64_t count = 0;
    std::optional<int64_t> first_ns;
};

// Calls that a process made between two that are shown. They are in another part, or the size cap has dropped them.
struct Omission {
    CallIndex next_call = 0;
    int64_t calls = 0;  // 0 if the spool overwrote them before they were counted
};

// A run's verdict, and the part of its calls that is shown. It never changes, so any thread may read it.
struct Run {
    Run(std::shared_ptr<const Excerpt> shown, std::shared_ptr<const Excerpt> judged, Part which = {},
        const MessageExtent& messages = {});

    std::shared_ptr<const Excerpt> shown_owner, verdict_owner;
    Part part;
    // Every CallRef, CommId and SiteId in the viewer is of this trace, unless it is read from `verdict`.
    const Trace& trace;
    // It lists all findings of the run, but those in other parts have no calls. Its `waits` only tell how the part
    // ends: use standing().
    const Analysis& analysis;
    const Excerpt& verdict;
    std::vector<std::vector<Omission>> omissions;  // by ProcessId
    std::vector<std::vector<Mark>> marks;          // by ProcessId
    std::vector<int32_t> blame;                    // by ProcessId: the first error or warning that suspects it, or 0
    std::vector<MessageMark> message_marks;        // of the whole run
    std::vector<Crowd> crowds;
    std::shared_ptr<const Cause> cause;  // these four are of the whole run
    std::shared_ptr<const HangGraph> hang;
    std::shared_ptr<const StackTree> stacks, all_stacks;
    int64_t call_count = 0;     // of the whole run
    int64_t message_count = 0;  // likewise
    int64_t calls_shown = 0;
    int32_t rank_count = 0;
    bool running = false;
    // Times are on the corrected clock.
    int64_t start_ns = 0;     // of the whole run
    int64_t earliest_ns = 0;  // of the shown calls, a few of which may be from long before the rest
    int64_t first_ns = 0;     // where the rest begin
    int64_t last_ns = 1;
    int64_t last_call_ns = 0;  // when the last call or message ended, or was last seen unfinished

    [[nodiscard]] const Finding* finding(int32_t id) const;
    [[nodiscard]] const Finding* finding_in_verdict(int32_t id) const;
    // Where a process stands at the end of the whole run. Its call and site are those of `verdict`.
    [[nodiscard]] const Standing& standing(ProcessId process) const;
    [[nodiscard]] std::string whereabouts(ProcessId process) const;
    // False if the call is in another part.
    [[nodiscard]] CallRef shown_call(CallRef call_in_verdict) const {
        return same_call(call_in_verdict, verdict.trace, trace);
    }
    // Whether the message lies among the calls of this part.
    [[nodiscard]] bool shows(const ShownMessage& message) const;
    // The waits that a process was in at the end of this part. Their sites are those of `verdict`.
    [[nodiscard]] std::span<const Wait> open_waits(ProcessId process) const;
    // The finding that the banner tells.
    [[nodiscard]] const Finding* gravest() const;
    // no_id if that rank left no record.
    [[nodiscard]] ProcessId process_of(int32_t world, int32_t rank) const;
    [[nodiscard]] const std::vector<ProcessId>& in_rank_order() const { return by_rank_; }
    // The column of a call in its communicator's Alignment, or no_id.
    [[nodiscard]] uint32_t comm_column_of(CallRef call) const;
    // For a call that a GPU reports on, this and the exit are the GPU's.
    [[nodiscard]] int64_t enter_ns(CallRef call) const { return local_enter_ns(call) + offset_ns(call.process); }
    [[nodiscard]] std::optional<int64_t> exit_ns(CallRef call) const;
    // The exit, or for a call that never returned the last that is known of its process.
    [[nodiscard]] int64_t end_ns(CallRef call) const;
    [[nodiscard]] int64_t last_seen_ns(ProcessId process) const;
    // How many calls the process had entered by then. The search starts at `hint`.
    [[nodiscard]] CallIndex calls_entered(ProcessId process, int64_t time_ns, CallIndex hint = 0) const;

private:
    void find_times(const MessageExtent& messages);
    void take_in_messages(const MessageExtent& messages);
    [[nodiscard]] int64_t local_enter_ns(CallRef call) const {
        const std::vector<int64_t>& starts = starts_[call.process];
        return starts.empty() ? trace.enter_ns(call) : starts[call.index];
    }
    [[nodiscard]] int64_t offset_ns(ProcessId process) const { return analysis.clocks[process].offset_ns; }

    std::vector<ProcessId> by_rank_;            // sorted by world and rank
    std::vector<std::vector<int64_t>> starts_;  // by process and call; empty where they are all the host's entries
};

[[nodiscard]] std::vector<std::vector<Mark>> find_marks(const Run& run);
[[nodiscard]] std::vector<MessageMark> find_message_marks(const Run& run);

}  // namespace lockstep::viewer
