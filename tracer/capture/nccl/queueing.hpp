#pragma once

#include <atomic>
#include <cstdint>

#include "capture/nccl/arguments.hpp"
#include "capture/nccl/progress.hpp"

// Ties what a thread hands to NCCL to the recorded call that it is in.
namespace lockstep::nccl {

// Of the profiler interface that NCCL has chosen; 0 while it has not loaded the plugin.
extern constinit std::atomic<int> plugin_version;
inline constexpr int first_version_with_api_events = 5;

// Call it on a sign that NCCL launches calls after they have returned, on another thread.
void expect_late_launches();

// A call that the host has finished handing over.
struct QueuedCall {
    capture::Call call;
    Id tracked = 0;                      // 0 if the plugin can have nothing to say of it
    std::optional<int64_t> returned_ns;  // where that was before its group ended

    void end() const;
    void fail(const CallError& error) const;
};

// The same for a send or a receive.
struct QueuedMessage {
    PostedMessage own;  // false if it is an outer layer's
    Id expected = 0;
};

void begin_queueing(capture::Call call);
[[nodiscard]] QueuedCall end_queueing();
// The call between those two, which is tracked from now on; 0 if there is none.
[[nodiscard]] Id queueing_call();

// What the hook that the thread is in has been given.
class HookedCall {
public:
    HookedCall(Comm* comm, const Arguments* collective, const void* return_address);
    ~HookedCall();
    HookedCall(const HookedCall&) = delete;
    HookedCall& operator=(const HookedCall&) = delete;

    // The outermost one, or null.
    [[nodiscard]] static const HookedCall* current();
    // Before version 5, a launch is known only by its arguments.
    void announce(uint64_t signature) const;

    Comm* const handle;
    const Arguments* const arguments;  // null for a send or receive
    const void* const caller;
    Id message = 0;  // of a send or receive that is followed
};

[[nodiscard]] uint64_t signature_of(const Arguments& given);
[[nodiscard]] uint64_t signature_of(Direction direction, const void* buffer, int peer);

}  // namespace lockstep::nccl
