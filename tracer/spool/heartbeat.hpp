#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <thread>

#include "spool/bell.hpp"

namespace lockstep::spool {

// A thread that calls a function four times a second, and more often at first. It takes none of the job's signals.
class Heartbeat {
public:
    // A function that opens files needs descriptors of its own. The job's next open() would get another number
    // otherwise, and a job that closes all its descriptors would close this thread's too.
    enum class Descriptors : uint8_t { shared, own };

    // `beat` must not throw. A ring of the bell, which must outlive this, brings the next beat at once.
    Heartbeat(std::function<void()> beat, Descriptors descriptors, Bell& bell);
    ~Heartbeat();

private:
    void run(const std::function<void()>& beat, Descriptors descriptors, uint32_t heard);

    Bell& bell_;
    std::atomic<bool> stopping_ = false;
    std::thread thread_;
};

}  // namespace lockstep::spool
