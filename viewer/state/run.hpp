#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "analysis/analysis.hpp"
#include "analysis/pulse.hpp"
#include "model/trace.hpp"

namespace lockstep::viewer {

enum class MarkKind : uint8_t { fault, extra, missing };

// A call that one process got wrong, made in excess or left out.
struct Mark {
    MarkKind kind = MarkKind::fault;
    CallRef call;             // the process's own; where that is missing, a peer's
    int32_t finding = 0;      // the id of the finding that tells of it, or 0
    uint32_t column = no_id;  // set in a Sheet
};

// A trace with all that is known about it. It never changes, so any thread may read it.
struct Run {
    explicit Run(std::shared_ptr<const Trace> recorded);

    std::shared_ptr<const Trace> owner;
    const Trace& trace;
    Analysis analysis;
    std::vector<std::vector<Mark>> marks;  // by ProcessId
    std::vector<int32_t> blame;            // by ProcessId: the first error or warning that suspects it, or 0
    std::vector<Crowd> crowds;
    int64_t call_count = 0;
    int32_t rank_count = 0;
    bool running = false;
    int64_t first_ns = 0;  // like all times here, on the corrected clock
    int64_t last_ns = 1;
    int64_t last_call_ns = 0;  // when the last call ended, or was last seen unfinished

    [[nodiscard]] const Finding* finding(int32_t id) const;
    // The first error or warning.
    [[nodiscard]] const Finding* gravest() const;
    // no_id if that rank left no record.
    [[nodiscard]] ProcessId process_of(int32_t world, int32_t rank) const;
    [[nodiscard]] const std::vector<ProcessId>& in_rank_order() const { return by_rank_; }
    // The column of a call in its communicator's Alignment, or no_id.
    [[nodiscard]] uint32_t comm_column_of(CallRef call) const;
    [[nodiscard]] int64_t enter_ns(CallRef call) const { return trace.enter_ns(call) + offset_ns(call.process); }
    [[nodiscard]] std::optional<int64_t> exit_ns(CallRef call) const;
    // The exit, or for a call that never returned the last that is known of its process.
    [[nodiscard]] int64_t end_ns(CallRef call) const;
    [[nodiscard]] int64_t last_seen_ns(ProcessId process) const;
    // How many calls the process had entered by then. The search starts at `hint`.
    [[nodiscard]] CallIndex calls_entered(ProcessId process, int64_t time_ns, CallIndex hint = 0) const;

private:
    [[nodiscard]] int64_t offset_ns(ProcessId process) const { return analysis.clocks[process].offset_ns; }

    std::vector<ProcessId> by_rank_;  // sorted by world and rank
};

[[nodiscard]] std::vector<std::vector<Mark>> find_marks(const Run& run);

}  // namespace lockstep::viewer
