#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "analysis/checker/checked_run.hpp"
#include "analysis/messages/pairing.hpp"

// What a timeline draws of a run's messages. Times are on the clocks of the processes.
namespace lockstep {

// A call in which a thread was blocked until some of its messages had ended.
struct BlockedWait {
    MessageRef message;  // the one of those whose other end was posted last, as far as that is known
    int64_t from_ns = 0;
    int64_t to_ns = 0;
};

// A part of a run's messages. No message or wait is in two of them.
struct MessageBatch {
    const Trace& trace;
    const MessagePairs& pairs;
    std::span<const MessageRef> messages;
    std::span<const BlockedWait> waits;
    std::span<const MessageRef> after_gaps;  // the trace does not hold the message before each of these
};

// As CheckedRun::walk_messages, until the visitor returns false. Returns whether it got to the end.
bool walk_batches(const CheckedRun& run, const std::function<bool(const MessageBatch&)>& visit);
// All of an excerpt's messages as one batch.
void visit_as_batch(const Excerpt& excerpt, const std::function<void(const MessageBatch&)>& visit);

// When the earliest message in the trace was posted, on the corrected clock.
[[nodiscard]] std::optional<int64_t> first_message_ns(const CheckedRun& run);
// A process that has joined since the verdict has no correction.
[[nodiscard]] int64_t clock_offset_ns(const Analysis& analysis, ProcessId process);

// Whether the trace holds all that the peer has posted, and none of that is the message's other end.
[[nodiscard]] bool is_unmatched(const Trace& trace, const MessagePairs& pairs, MessageRef ref);
// Where a message stands on a timeline: a send when it was posted, and a receive when it ended, if it has.
[[nodiscard]] int64_t moment_ns(const Messages& messages, MessageRef ref);

}  // namespace lockstep
