#pragma once

#include <cstdint>
#include <limits>

#include "model/hash.hpp"
#include "model/ids.hpp"

namespace lockstep {

enum class Direction : uint8_t { send, receive };

// A process numbers its messages in two series, since only MPI's may be cut to a tail.
enum class Series : uint8_t { mpi, others };
constexpr Series last_of(Series) { return Series::others; }
inline constexpr uint32_t series_count = 2;

// How many of its messages under MPI a process keeps without --messages.
inline constexpr int64_t tail_messages = 256;

// Files hold these numbers, so a new one goes last.
enum class MessageState : uint8_t {
    open,
    queued,  // handed to a device, which has not reported its end
    done,
    failed,
    cancelled,
    released,  // the program let go of its request, so its end is not seen
};
constexpr MessageState last_of(MessageState) { return MessageState::released; }
[[nodiscard]] constexpr bool may_yet_end(MessageState state) { return state <= MessageState::queued; }

inline constexpr int64_t no_context = -1;
inline constexpr int64_t unknown_bytes = -1;
inline constexpr int64_t no_time = std::numeric_limits<int64_t>::min();

// One send or one receive. A spool holds these very bytes, with the counter's readings for times.
struct Message {
    enum Flag : uint8_t {
        any_peer = 1,  // `peer` means something only once the message is done; likewise `tag`
        any_tag = 2,
        anchored = 4,
        by_chance = 8,    // timing had a say in when the program posted it or waited for it
        cancelling = 16,  // the program has asked for that, which may fail
    };

    MessageState state = MessageState::open;
    uint8_t flags = 0;
    int32_t peer = 0;  // a rank of the communicator, or of its remote group
    int64_t tag = 0;
    int64_t count = 0;  // as passed
    int64_t context = no_context;
    int64_t enter_ns = 0;
    CallNumber next_call = 0;
    // The sum of route_weight over the earlier messages of its communicator, peer and direction. Where a sender's
    // equals a receiver's, all that was sent before has been received, even if the trace does not hold it.
    uint64_t anchor = 0;

    // The rest tells of its end.
    int64_t exit_ns = no_time;
    int64_t wait_context = no_context;  // of the call that was blocked until then
    int64_t wait_ns = no_time;          // when that call began
    int64_t unfilled_bytes = unknown_bytes;
    MessageNumber messages_before_end = 0;
    CallNumber calls_before_end = 0;

    [[nodiscard]] bool has(Flag flag) const { return (flags & flag) != 0; }
    [[nodiscard]] bool knows_peer() const { return !has(any_peer) || state == MessageState::done; }
    [[nodiscard]] bool knows_tag() const { return !has(any_tag) || state == MessageState::done; }
    bool operator==(const Message&) const = default;
};

[[nodiscard]] constexpr uint64_t route_weight(int64_t tag) { return scramble(tag + 0x9e3779b97f4a7c15); }

}  // namespace lockstep
