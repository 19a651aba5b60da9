#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

namespace lockstep::spool {

// A thread that calls a function four times a second, and more often at first. It takes none of the job's signals.
class Heartbeat {
public:
    explicit Heartbeat(std::function<void()> beat);
    ~Heartbeat();

private:
    std::mutex mutex_;
    std::condition_variable woken_;
    bool stopping_ = false;
    std::thread thread_;
};

}  // namespace lockstep::spool
