#pragma once

#include <optional>
#include <vector>

#include "launch/job.hpp"
#include "replay/plan/files.hpp"

namespace lockstep::replay {

// What was last seen of a job.
struct Observation {
    std::vector<Logbook> logbooks;    // by rank
    std::optional<JobStatus> ending;  // unless the watchdog had to end it
    double standstill_s = 0;
    Issuer issuer = Issuer::mpi;
};

[[nodiscard]] Result result_of(const Plan& plan, const Observation& seen);

}  // namespace lockstep::replay
