#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "analysis/messages/progress.hpp"
#include "model/messages.hpp"

namespace lockstep {

enum class Match : uint8_t {
    apart,      // it takes no part: it is cancelled, invalid or judged, or its partner is not in the trace
    unknown,    // later messages may tell
    alone,      // its partner has not been posted, as far as the peer's record goes
    contested,  // a send that a wildcard may have matched
    doubtful,   // several threads use its tag, so the partner may be another like this one
    paired,
};

struct MessagePairs {
    struct Entry {
        MessageRef partner;
        Match match = Match::apart;
    };

    std::vector<std::vector<Entry>> logs;      // by LogId and index; empty for a trace without messages
    std::vector<MessageNumber> unbroken_from;  // by LogId
    std::map<RouteKey, RouteStarts> in_step;   // what has been found out anew

    [[nodiscard]] const Entry& operator[](MessageRef ref) const { return logs[ref.log][ref.index]; }
    // False unless it is certain.
    [[nodiscard]] MessageRef partner(MessageRef ref) const {
        return (*this)[ref].match == Match::paired ? (*this)[ref].partner : MessageRef{};
    }
};

// Messages do not overtake each other (MPI-4.1 3.5): the nth receive from a peer with a tag gets its nth such send.
// The trace must hold the unjudged messages, and any unread ones after them.
[[nodiscard]] MessagePairs pair_messages(const Trace& trace, const MessageProgress& progress = {});

}  // namespace lockstep
