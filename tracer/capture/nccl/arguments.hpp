#pragma once

#include "capture/nccl/communicators.hpp"

namespace lockstep::nccl {

// A collective call, as a hook or the profiler plugin sees it.
struct Arguments {
    Op op = Op::unknown;
    const void* send = nullptr;  // both are null where the plugin is the source
    const void* recv = nullptr;
    size_t count = 0;
    Dtype dtype = Dtype::unknown;
    ReduceOp reduce_op = ReduceOp::none;
    int32_t root = no_root;
};

[[nodiscard]] Dtype dtype_of(DataType type);

// For a call that the thread is in, from this return address. Hold the communicator's lock until it is entered.
[[nodiscard]] capture::PreparedPtr prepare(NcclComm& comm, const Arguments& given, const void* caller);
[[nodiscard]] capture::Call enter(NcclComm& comm, const Arguments& given, const void* caller);

}  // namespace lockstep::nccl
