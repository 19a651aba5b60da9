#pragma once

#include <vector>

#include "analysis/standing.hpp"

namespace lockstep {

struct Analysis;

// Who waits for whom, across communicators and point-to-point calls. Indexed by ProcessId.
using WaitGraph = std::vector<Standing>;

// What a process's threads are blocked on, or the wait for a message that its library gave up.
[[nodiscard]] std::vector<Wait> waits_of(const Trace& trace, ProcessId process);

// Completes `analysis.waits`, which must hold the fates.
[[nodiscard]] WaitGraph build_wait_graph(const Trace& trace, const Analysis& analysis);

}  // namespace lockstep
