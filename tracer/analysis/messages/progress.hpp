#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "analysis/messages/supply.hpp"

// What the checker remembers of the messages that it has read.
namespace lockstep {

// These name a call or a message whichever excerpt is in memory.
struct CallKey {
    ProcessId process = no_id;
    CallNumber number = 0;
    bool operator==(const CallKey&) const = default;
};
struct MessageKey {
    LogId log = no_id;
    MessageNumber number = 0;
};

// The messages from one member of a communicator to another.
struct RouteKey {
    int64_t comm = 0;  // its Comm::number
    uint32_t sender = 0;
    uint32_t receiver = 0;
    auto operator<=>(const RouteKey&) const = default;
};

// Where the unbroken records of a route's two ends began, when they were found to be in step. They are while it is so.
struct RouteStarts {
    MessageNumber sender = 0;
    MessageNumber receiver = 0;
    bool operator==(const RouteStarts&) const = default;
};
// Some of its messages went unseen, so no pairing holds.
inline constexpr RouteStarts never_in_step{-1, -1};

// One fault at one place.
struct MessageFault {
    enum class What : uint8_t {
        // Of one message.
        flaw,
        refused,
        changed_input,
        never_received,
        // Of a send and a receive, in that order.
        other_type,
        bytes_against_typed,
        too_long,
        too_short,
        other_shape,
        other_data,
        other_tag,
        // Of the messages and calls that would wait for each other.
        needs_buffering,
    };

    What what = What::flaw;
    uint64_t place = 0;
    std::vector<MessageKey> messages;  // of its first occurrence
    std::vector<CallKey> calls;
    std::vector<ProcessId> suspects;  // of all occurrences, ascending
    int64_t repeats = 0;
};
constexpr MessageFault::What last_of(MessageFault::What) { return MessageFault::What::needs_buffering; }

struct LogProgress {
    MessageNumber read = 0;
    MessageNumber unbroken_from = 0;  // earlier messages are paired no more
    NumberSet unjudged;               // the latest, and those whose partners have yet to come
};

// A send and its receive are judged together, so the rest pair up among themselves as they did among all.
struct MessageProgress {
    std::vector<LogProgress> logs;            // by LogId
    std::map<RouteKey, RouteStarts> in_step;  // a route that is not here has been in step from the start
    std::vector<MessageFault> faults;         // of the judged messages

    [[nodiscard]] const LogProgress& of(LogId log) const;
    // The unjudged messages and those of the faults, and for each log the unread ones below this end.
    [[nodiscard]] MessageSet kept_and_next(const std::vector<MessageNumber>& ends) const;
    // What the size cap must spare.
    [[nodiscard]] MessageSet needed(const MessageSupply& supply) const;
    // What has left the tails, and no fault names. Empty if the trace holds none of that.
    [[nodiscard]] MessageSet beyond_tails(const MessageSupply& supply) const;
};

// The messages that a round reads.
struct MessageShare {
    std::vector<MessageNumber> ends;  // by LogId
    int64_t count = 0;
    bool meets_gap = false;               // some log has messages to be judged before a gap
    std::vector<CallNumber> call_limits;  // by ProcessId, if messages were left: the calls that come before those
};

// The next messages in the order of time, so that partners come close together. A share ends at each log's next gap,
// and before the calls from `call_ends` on, which may be empty.
[[nodiscard]] MessageShare next_share(const MessageProgress& progress, const MessageSupply& supply,
                                      const std::vector<CallNumber>& call_ends, int64_t most);
// The ends of all that can be judged by now.
[[nodiscard]] std::vector<MessageNumber> ends_for_verdict(const MessageProgress& progress, const MessageSupply& supply);

}  // namespace lockstep
