#pragma once

#include <memory>
#include <utility>

#include "capture/mpi/known_calls.hpp"

namespace lockstep::capture {

struct CompletionScratch;
struct GuardWatch;
struct KnownMessages;
struct Request;

// What the back end keeps for each thread.
struct MpiThread {
    MpiThread();
    ~MpiThread();
    MpiThread(const MpiThread&) = delete;
    MpiThread& operator=(const MpiThread&) = delete;

    uint64_t current_call = Call{}.index;  // the one that a fatal error would belong to
    uint32_t calls_in_progress = 0;
    // Kept for use again, so that a loop allocates nothing. The requests are linked by their `older`.
    uint32_t spare_request_count = 0;
    Request* spare_requests = nullptr;
    std::unique_ptr<CompletionScratch> completion_scratch;

    std::unique_ptr<KnownMessages> messages;
    std::shared_ptr<GuardWatch> guard_watch;
    KnownCalls calls;
};

// While one exists, a fatal error belongs to this call or message, and what the thread knows of calls stays in place.
class InCall {
public:
    InCall(MpiThread& thread, Call call)
        : thread_{thread}, outer_call_{std::exchange(thread.current_call, call.index)} {
        ++thread_.calls_in_progress;
    }
    ~InCall() {
        thread_.current_call = outer_call_;
        --thread_.calls_in_progress;
    }
    InCall(const InCall&) = delete;
    InCall& operator=(const InCall&) = delete;

    [[nodiscard]] MpiThread& thread() const { return thread_; }

private:
    MpiThread& thread_;
    uint64_t outer_call_;
};

[[nodiscard, gnu::cold]] MpiThread& start_mpi_thread(Thread& thread);
[[nodiscard]] inline MpiThread& mpi_thread(const Invocation& invocation) {
    return invocation.thread->mpi != nullptr ? *invocation.thread->mpi : start_mpi_thread(*invocation.thread);
}

}  // namespace lockstep::capture
