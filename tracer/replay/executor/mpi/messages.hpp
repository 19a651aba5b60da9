#pragma once

#include <mpi.h>

#include <map>
#include <optional>
#include <utility>

#include "replay/executor/memory.hpp"
#include "replay/plan/plan.hpp"

namespace lockstep::replay {

// One rank's sends and receives. It must last until MPI_Finalize has delivered the buffered ones.
class MpiMessages {
public:
    MpiMessages(const Plan& plan, int32_t rank);

    // Each returns MPI's code.
    int post(Step end, void* address, MPI_Comm comm);
    int wait(Step end);

private:
    const Plan& plan_;
    std::optional<GuardedBuffer> attached_;
    std::map<std::pair<uint32_t, uint32_t>, MPI_Request> requests_;  // by collective and call
};

}  // namespace lockstep::replay
