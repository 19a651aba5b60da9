// One call, as NCCL holds it until its kernel has run.
#pragma once

#include <cstdint>
#include <vector>

#include "gpu_api.h"

namespace stand_in {

enum class Function : int {
    broadcast,
    reduce,
    all_gather,
    reduce_scatter,
    all_reduce,
    send,
    recv,
    all_to_all,
    gather,
    scatter
};

inline constexpr const char* function_names[] = {"Broadcast", "Reduce", "AllGather", "ReduceScatter", "AllReduce",
                                                 "Send",      "Recv",   "AlltoAll",  "Gather",        "Scatter"};
inline constexpr size_t type_sizes[ncclNumTypes] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};

struct Task {
    Function function = Function::all_reduce;
    const void* send = nullptr;
    void* recv = nullptr;
    size_t count = 0;
    ncclDataType_t type = ncclInt8;
    ncclRedOp_t op = ncclSum;
    int root = 0;  // or peer
    CUstream stream = nullptr;

    // The profiler's mask at the call, and its handles.
    int mask = 0;
    void* group_api_event = nullptr;
    void* api_event = nullptr;

    [[nodiscard]] const char* name() const { return function_names[static_cast<int>(function)]; }
    [[nodiscard]] size_t bytes() const { return count * type_sizes[type]; }
    [[nodiscard]] bool is_message() const { return function == Function::send || function == Function::recv; }
    [[nodiscard]] uint8_t channels() const { return bytes() > 256 ? 2 : 1; }
};

class Links;

// What a kernel does. They return once every member has started the same call, or with false after an abort.
bool run_collective(Links& links, int rank, const Task& task);
bool run_messages(Links& links, int rank, const std::vector<Task>& tasks);

}  // namespace stand_in
