#pragma once

#include <string>
#include <vector>

#include "launch/job.hpp"
#include "replay/replay.hpp"

namespace lockstep::replay {

[[nodiscard]] bool is_torchrun(const std::vector<std::string>& launcher);

// The job that runs the plan in this folder through torch.distributed, with these variables on each rank. Throws Error
// if torch cannot make one of the calls, or no Python has it.
[[nodiscard]] JobOptions torch_job_for(const Plan& plan, const RunOptions& options, const std::string& folder,
                                       const EnvironmentChanges& of_ranks);

}  // namespace lockstep::replay
