#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "analysis/alignment.hpp"
#include "model/trace.hpp"

// Calls that a host hands to a device, which runs them later. A rank stands at the first that has not finished. How
// many its host queued after that depends only on where it next synchronised.
namespace lockstep {

// When the device started the call, where that is known, and else when the host entered it.
[[nodiscard]] int64_t begun_ns(const Trace& trace, CallRef call);
[[nodiscard]] bool has_started(const Trace& trace, CallRef call);
// Whether the host has queued the call, and nothing will tell when it finishes.
[[nodiscard]] bool goes_unseen(const Trace& trace, CallRef call);

// The first unfinished call on each communicator, in the process's order.
[[nodiscard]] std::vector<CallRef> outstanding_calls(const Trace& trace, ProcessId process);

// Times are on the process's own clock.
struct DeviceQueue {
    // The call that the process stands at, and then those that have started beside it, on other streams.
    std::vector<CallRef> running;
    const Wait* transfer = nullptr;  // a send or a receive that the device runs before those calls, in place of them
    bool presumed = false;  // that call goes unseen, but cannot have finished, since a member has not queued it
    CallRef last_unseen;    // the latest queued call, if that goes unseen
    int64_t since_ns = 0;   // when the device could have begun the first running call, or the transfer
    int64_t progress_ns = std::numeric_limits<int64_t>::min();  // when it last finished one
    bool gave_up = false;                                       // a watchdog or a timeout ended the wait
};

// By ProcessId.
[[nodiscard]] std::vector<DeviceQueue> device_queues(const Trace& trace, const std::vector<Alignment>& alignments);

}  // namespace lockstep
