#pragma once

#include <string>

#include "analysis/standing.hpp"
#include "model/snapshot.hpp"

// Where a process is, in words.
namespace lockstep {

// For Standing::text. `wait` is the point-to-point call or Wait that blocks the process, or null.
[[nodiscard]] std::string place_text(const Trace& trace, ProcessId process, const Standing& standing, const Wait* wait);
// "last seen in Recv at a.c:7", "exited with status 1 after Bcast #3 on row"
[[nodiscard]] std::string fate_and_place(const Process& process, const Standing& standing);
// "is blocked on a lock, and has not moved in 3 samples"
[[nodiscard]] std::string activity_text(const ThreadStack& thread, bool present, bool plural);
// "raised KeyError"
[[nodiscard]] std::string failure_name(const Failure& failure);
// "raised KeyError: 'label'"
[[nodiscard]] std::string failure_text(const Failure& failure);
// Of a library's message or an exception's text.
[[nodiscard]] std::string first_line(const std::string& text);

}  // namespace lockstep
