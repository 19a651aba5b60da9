#pragma once

#include <cstdint>
#include <string_view>

#include "model/trace.hpp"

namespace lockstep {

// What has become of a job as a whole.
enum class JobOutcome : uint8_t { succeeded, failed, killed, running, unknown };

[[nodiscard]] JobOutcome job_outcome(const Trace& trace);
// As in the JSON report.
[[nodiscard]] std::string_view outcome_name(JobOutcome outcome);
// "the job failed" or "the job was killed"; empty for any other outcome.
[[nodiscard]] std::string_view bad_outcome_text(JobOutcome outcome);

}  // namespace lockstep
