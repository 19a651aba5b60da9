#pragma once

#include <mpi.h>

#include <vector>

#include "replay/executor/runner.hpp"
#include "replay/plan/layout.hpp"

namespace lockstep::replay {

// Numbers both as the classic functions take them and as the large-count ones do.
template <typename Wide>
struct Numbers {
    std::vector<int> narrow;
    std::vector<Wide> wide;
};

// One side of a call, as MPI takes it.
struct MpiSide {
    void* address = nullptr;
    int64_t count = 0;
    MPI_Datatype type = MPI_BYTE;
    Numbers<MPI_Count> counts;
    Numbers<MPI_Aint> displacements;
    std::vector<MPI_Datatype> types;
};

// A call that moves data. MPI may read its vectors until the call completes, or its persistent request is freed.
class MpiCollective {
public:
    MpiCollective(const Plan& plan, Step step, Addresses addresses);

    // Returns MPI's code.
    int issue(MPI_Comm comm, MPI_Request* request) const;

private:
    template <bool large, size_t row = 0>
    int issue_with_counts(MPI_Comm comm, MPI_Request* request) const;
    template <Op op, bool large>
    int issue_as(MPI_Comm comm, MPI_Request* request) const;

    Op op_;
    Form form_;
    int root_;
    MPI_Op reduce_op_ = MPI_OP_NULL;
    MpiSide send_;
    MpiSide recv_;
};

}  // namespace lockstep::replay
