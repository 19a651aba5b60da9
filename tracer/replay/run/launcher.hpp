#pragma once

#include <string>

#include "launch/job.hpp"
#include "replay/plan/plan.hpp"
#include "replay/replay.hpp"

namespace lockstep::replay {

// The job that runs the plan in this folder.
[[nodiscard]] JobOptions job_for(const Plan& plan, Issuer issuer, const RunOptions& options, const std::string& folder);

// The run id of the replay's own trace.
[[nodiscard]] std::string run_id_of(const std::string& folder);

}  // namespace lockstep::replay
