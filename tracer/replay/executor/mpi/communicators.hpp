#pragma once

#include <mpi.h>

#include <deque>
#include <vector>

#include "replay/plan/plan.hpp"

namespace lockstep::replay {

// One rank's handles for a plan's communicators.
class MpiCommunicators {
public:
    MpiCommunicators(const Plan& plan, int32_t rank);

    // Makes those that no replayed call makes. Collective over the whole job.
    void set_up();
    // MPI_COMM_NULL for a call from outside.
    [[nodiscard]] MPI_Comm of(Step step) const;
    // Each makes the step's call, and returns MPI's code.
    int construct(Step step, MPI_Request* request);
    int free(Step step);

private:
    [[nodiscard]] MPI_Comm build(const PlannedComm& comm) const;

    const Plan& plan_;
    int32_t rank_;
    std::vector<MPI_Comm> handles_;
    std::deque<MPI_Comm> unused_;  // what constructors made that later calls do not rely on
};

}  // namespace lockstep::replay
