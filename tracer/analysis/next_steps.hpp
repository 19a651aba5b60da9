#pragma once

#include <optional>
#include <string>

#include "model/finding.hpp"
#include "model/trace.hpp"

// Commands for the user to copy. Paths are quoted for a shell, and not yet made printable.
namespace lockstep {

// Reruns the finding's first suspect, or else a rank that it shows. Nothing if no recording of this job could
// be rerun, as for another tool's log.
[[nodiscard]] std::optional<std::string> debug_command(const Trace& trace, const Finding& finding,
                                                       const std::string& trace_path);
// Runs the job again, and records all that a rerun of this rank needs. `more_options` may be empty.
[[nodiscard]] std::string record_for_debug_command(const Trace& trace, int32_t rank, const std::string& more_options);

}  // namespace lockstep
