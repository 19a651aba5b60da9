#pragma once

#include <optional>

#include "viewer/state/session.hpp"

// When things went wrong.
namespace lockstep::viewer {

// The last moment of a halted job before its waiting ranks gave up or were killed.
[[nodiscard]] int64_t halt_ns(const Run& run);

// When the last of the shown ranks that are blocked came to its stop. Without any, it is before all times.
[[nodiscard]] int64_t last_stop_ns(const Session& session);

// Since when a process of a halted job has been in no call and has posted no message. Nothing if it is blocked.
[[nodiscard]] std::optional<int64_t> silent_since_ns(const Session& session, ProcessId process);

// From a few calls before the selected fault or place to a few after it, or until all ranks had come to a stop.
// Nothing if neither is selected.
[[nodiscard]] std::optional<TimeSpan> span_of_incident(const Session& session);

}  // namespace lockstep::viewer
