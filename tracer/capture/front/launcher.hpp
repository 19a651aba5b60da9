#pragma once

#include <cstdint>
#include <string>

#include "interface/launchers.hpp"

// What the job's launcher tells, for a job that `lockstep run` did not start.
namespace lockstep::capture {

// Empty if it is not set.
[[nodiscard]] std::string environment(const char* name);

// The same on all ranks of a job without any message, and different for the next job.
[[nodiscard]] std::string launcher_run_id(int32_t world_size);
// What the job runs: for an interpreter, its script.
[[nodiscard]] std::string program_name();

}  // namespace lockstep::capture
