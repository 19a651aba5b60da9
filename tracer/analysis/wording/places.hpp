#pragma once

#include <string>

#include "analysis/standing.hpp"

// Where a process is, in words.
namespace lockstep {

// For Standing::text. `wait` is the point-to-point call or Wait that blocks the process, or null.
[[nodiscard]] std::string place_text(const Trace& trace, ProcessId process, const Standing& standing, const Wait* wait);
// "last seen in Recv at a.c:7", "exited with status 1 after Bcast #3 on row"
[[nodiscard]] std::string fate_and_place(const Process& process, const Standing& standing);

}  // namespace lockstep
