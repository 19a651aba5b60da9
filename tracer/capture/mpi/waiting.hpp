#pragma once

#include <span>
#include <utility>

#include "capture/mpi/hook_table.hpp"

namespace lockstep::capture {

// Shows in the trace what a thread is blocked on, until it is ended.
class Waiting {
public:
    Waiting() = default;
    ~Waiting() { end(); }
    Waiting(const Waiting&) = delete;
    Waiting& operator=(const Waiting&) = delete;

    // It may be shown again, with fewer targets.
    void show(const Invocation& invocation, const Blocked& wait) {
        shown_ = wait.call != nullptr;
        if (shown_) host->begin_wait_at(wait, invocation.ticks);
    }
    // Returns whether it was shown.
    bool end() {
        if (shown_) host->end_wait();
        return std::exchange(shown_, false);
    }

private:
    bool shown_ = false;
};

// Counts the time in a Test or an Iprobe.
[[nodiscard]] inline int poll(const Invocation& invocation) {
    const uint64_t since = host->begin_poll();
    const int code = invocation.forward();
    host->end_poll(since);
    return code;
}

}  // namespace lockstep::capture
