// NCCL's side of the profiler plugin: loading it, and its events in the layouts of interfaces v3 to v6.
#pragma once

#include <cstdint>

#include "nccl/task.hpp"

namespace stand_in {

// The release that the stand-in acts as: STAND_IN_NCCL_VERSION, in the form of ncclGetVersion.
int nccl_version();

namespace profiler {

enum Type : int {
    group = 1,
    coll = 2,
    p2p = 4,
    proxy_op = 8,
    proxy_step = 16,
    kernel_channel = 64,
    net_plugin = 128,
    group_api = 256,
    coll_api = 512,
    p2p_api = 1024,
    kernel_launch = 2048,
};

enum State : int { kernel_channel_stop = 22, group_start_api_stop = 23, group_end_api_start = 24 };

// What the plugin is told of a communicator.
struct Member {
    uint64_t hash = 0;
    const char* name = nullptr;
    int rank = 0, size = 1;
    void* context = nullptr;
};

void init(Member& member);
void finalize(const Member& member);
int current_mask();

// Each gives the plugin's handle. It is null if the mask or the interface has no such event.
void* start_group_api(const Member& member, int mask, bool captured, int depth);
void* start_api(const Member& member, const Task& task, const char* function, bool captured);
void* start_kernel_launch(const Member& member, const Task& first);
void* start_group(const Member& member, int mask);
void* start_task(const Member& member, const Task& task, void* group_event, uint64_t seq_number);
void* start_channel(const Member& member, void* task_event, uint8_t channel, uint64_t gpu_ns);

// These pass over a null handle.
void record(void* event, State state, const uint64_t* gpu_ns = nullptr);
void stop(void* event);

}  // namespace profiler
}  // namespace stand_in
