// A member's end of a communicator, and the groups that all of NCCL's calls run in.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "nccl/links.hpp"
#include "nccl/proxy.hpp"

struct ncclComm {
    stand_in::profiler::Member member;
    std::string name;
    bool blocking = true;
    CUcontext context = nullptr;
    std::atomic<ncclResult_t> state = ncclSuccess;  // in progress while another thread works on a nonblocking one
    uint64_t children = 0;

    stand_in::Links links;
    std::optional<stand_in::Proxy> proxy;  // from the end of the bootstrap
    std::atomic<bool> aborted = false;

    std::vector<stand_in::Task> tasks;  // of the open group
    std::atomic<uint64_t> seq_numbers[std::size(stand_in::function_names)] = {};
    std::atomic<uint64_t> op_count = 0;
    CUevent last_kernel = nullptr;
    CUstream host_stream = nullptr;  // once a graph has captured a call
};

namespace stand_in {

// Runs the job on a thread of its own when the outermost group ends. That waits for it unless `comm` is nonblocking.
ncclResult_t run_in_group(ncclComm* comm, std::function<void()> job);

// Checks a call, and adds its tasks to the open group or launches them.
ncclResult_t enqueue(ncclComm* comm, const Task& call);

// Makes one kernel of a group's tasks, and queues it.
void launch(ncclComm& comm, std::vector<Task> tasks);

// Prints a line of NCCL_DEBUG=INFO, if NCCL_DEBUG_SUBSYS asks for it.
[[gnu::format(printf, 3, 4)]] void log(const ncclComm& comm, const char* subsystem, const char* format, ...);

CUdevice device_of(const ncclComm& comm);

// Makes a communicator's device the current one for a while.
class OnDevice {
public:
    explicit OnDevice(CUcontext context) {
        cuCtxGetCurrent(&before_);
        cuCtxSetCurrent(context);
    }
    OnDevice(const OnDevice&) = delete;
    OnDevice& operator=(const OnDevice&) = delete;
    ~OnDevice() { cuCtxSetCurrent(before_); }

private:
    CUcontext before_ = nullptr;
};

}  // namespace stand_in
