#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "analysis/alignment.hpp"
#include "analysis/wait_graph.hpp"
#include "model/finding.hpp"
#include "model/trace.hpp"

namespace lockstep {

struct MessagePairs;

// Adding offset_ns to a process's times puts them on the first process's clock, to within error_ns.
struct ClockCorrection {
    int64_t offset_ns = 0;
    int64_t error_ns = 0;
};

struct Analysis {
    std::vector<Alignment> alignments;    // by CommId
    std::vector<ClockCorrection> clocks;  // by ProcessId
    WaitGraph waits;
    std::shared_ptr<const MessagePairs> pairs;  // null for a trace without messages
    // Errors in causal order, then warnings, then notes, then what merely follows from one of those.
    std::vector<Finding> findings;
    std::vector<Finding> suppressed;  // taken out of `findings` at the user's wish

    // Leaves out consequences.
    [[nodiscard]] int count(Severity severity) const;
};

// Runs every check on calls that are all in memory; checker/checker.hpp takes them a round at a time. The job may still
// be running.
[[nodiscard]] Analysis analyse(const Trace& trace);

}  // namespace lockstep
