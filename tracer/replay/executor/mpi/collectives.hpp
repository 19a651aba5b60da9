#pragma once

#include <mpi.h>

#include <vector>

#include "replay/executor/runner.hpp"
#include "replay/plan/layout.hpp"

namespace lockstep::replay {

// Where there are large counts, the calls that take them serve for all.
#if MPI_VERSION >= 4
using Count = MPI_Count;
using Displacement = MPI_Aint;
#else
using Count = int;
using Displacement = int;
#endif

// One side of a call, as MPI takes it.
struct MpiSide {
    void* address = nullptr;
    Count count = 0;
    MPI_Datatype type = MPI_BYTE;
    std::vector<Count> counts;
    std::vector<Displacement> displacements;
    std::vector<MPI_Aint> wide_displacements;
    std::vector<MPI_Datatype> types;
};

// A call that moves data. MPI may read its vectors until the call completes, or its persistent request is freed.
class MpiCollective {
public:
    MpiCollective(const Plan& plan, Step step, Addresses addresses);

    // Returns MPI's code.
    int issue(MPI_Comm comm, MPI_Request* request) const;

private:
    Op op_;
    Form form_;
    int root_;
    MPI_Op reduce_op_ = MPI_OP_NULL;
    MpiSide send_;
    MpiSide recv_;
};

}  // namespace lockstep::replay
