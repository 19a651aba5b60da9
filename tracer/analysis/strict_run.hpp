#pragma once

#include <cstdint>
#include <vector>

#include "analysis/messages/pairing.hpp"

// Runs the recorded calls again as if every blocking collective waited for all its members and every send for its
// receive, as any may (MPI-4.1 3.4, 6.14).
namespace lockstep {

// What to assume of the calls that a process only queues.
enum class Queues : uint8_t { run_side_by_side, are_one_stream };

// Whether a call would hold up its process until all members have come.
[[nodiscard]] bool blocks(const Trace& trace, const CallContext& context, Queues queues);

// What a process would be held up by: a collective, or a message that it waits for.
struct Hold {
    CallRef call;
    MessageRef message;

    [[nodiscard]] ProcessId process() const { return call ? call.process : message.process(); }
    explicit operator bool() const { return call || message; }
};

// Each gives holds whose ranks each wait for the next one's. None if all get through, or if the order is not known.
[[nodiscard]] std::vector<Hold> cycle_of_calls(const Trace& trace, Queues queues);
[[nodiscard]] std::vector<Hold> cycle_with_messages(const Trace& trace, const MessagePairs& pairs);

}  // namespace lockstep
