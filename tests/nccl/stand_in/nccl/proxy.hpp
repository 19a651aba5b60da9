// NCCL's proxy thread, which watches a communicator's kernels and tells the profiler when their channels start and
// stop.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "nccl/profiler.hpp"

namespace stand_in {

// What a kernel writes for a part of its work: the GPU's clock, or 0 if it has not got there.
struct Stamps {
    uint64_t started_ns = 0, finished_ns = 0;
};

struct Watch {
    struct Channel {
        void* task_event = nullptr;
        uint8_t id = 0;
        void* event = nullptr;
    };
    std::shared_ptr<Stamps> stamps;
    std::vector<Channel> channels;
};

class Proxy {
public:
    explicit Proxy(const profiler::Member& member);

    void post(Watch watch);
    // For kernels.
    void stamp(uint64_t& time_ns);
    // Ends the thread, once it has reported all that was posted or, for an abort, at once.
    void stop(bool abort);

private:
    void run();
    bool await(const uint64_t& time_ns);

    const profiler::Member& member_;
    std::mutex mutex_;
    std::condition_variable changed_;
    std::deque<Watch> watches_;
    bool stopping_ = false, aborted_ = false;
    std::thread thread_;
};

}  // namespace stand_in
