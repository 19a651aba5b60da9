#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <thread>

namespace lockstep::spool {

// A thread that calls a function four times a second, and more often at first. It takes none of the job's signals.
class Heartbeat {
public:
    // A function that opens files needs descriptors of its own. The job's next open() would get another number
    // otherwise, and a job that closes all its descriptors would close this thread's too.
    enum class Descriptors : uint8_t { shared, own };

    // `beat` must not throw.
    Heartbeat(std::function<void()> beat, Descriptors descriptors);
    ~Heartbeat();

private:
    void run(const std::function<void()>& beat, Descriptors descriptors);

    std::mutex mutex_;
    std::condition_variable woken_;
    bool stopping_ = false;
    std::thread thread_;
};

}  // namespace lockstep::spool
