#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "model/finding.hpp"
#include "model/messages.hpp"
#include "model/trace.hpp"

// Commands for the user to copy. Paths are quoted for a shell, and not yet made printable.
namespace lockstep {

// What a rerun cannot feed, however the job is recorded: "MPI-IO". Empty if it can feed this.
[[nodiscard]] std::string_view unfed_kind(const Trace& trace, const CallContext& call);
[[nodiscard]] std::string_view unfed_kind(const Trace& trace, MessageRef message);

// Why no recording of this job would let `lockstep debug` reach the finding: "cannot rerun rank 1, which uses MPI-IO".
// Empty if the trace shows no reason.
[[nodiscard]] std::string debug_obstacle(const Trace& trace, const Finding& finding);
// Reruns the finding's first suspect, or else a rank that it shows. Nothing if there is an obstacle.
[[nodiscard]] std::optional<std::string> debug_command(const Trace& trace, const Finding& finding,
                                                       const std::string& trace_path);
// Runs the job again, and records all that a rerun of this rank needs. `more_options` may be empty.
[[nodiscard]] std::string record_for_debug_command(const Trace& trace, int32_t rank, const std::string& more_options);

}  // namespace lockstep
