#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>

#include "analysis/analysis.hpp"
#include "model/messages.hpp"
#include "viewer/state/filter.hpp"

// Sends and receives in a form that outlasts the excerpt that they were read from.
namespace lockstep::viewer {

struct CodePlace {
    std::string function;  // "Isend", "Waitall"
    std::string path;
    std::optional<Site> site;
};

// What the messages of one context share.
struct MessageOrigin {
    std::shared_ptr<const CodePlace> place;
    Direction direction = Direction::send;
    Buffer buffer;
    std::optional<int64_t> comm;  // its Comm::number
    std::string comm_title;
    int32_t rank = 0;
    bool has_tags = true;
};

// One send or receive. Its times are on the corrected clock.
struct Posted {
    std::shared_ptr<const MessageOrigin> origin;  // null for none
    int64_t enter_ns = 0;
    int64_t exit_ns = no_time;
    int64_t count = 0;
    int64_t tag = 0;
    int64_t short_bytes = unknown_bytes;  // what a receive got, if that was less than its room
    uint64_t data_key = 0;                // of what was sent or came, if that was recorded
    ProcessId process = no_id;
    int32_t peer = 0;  // a world rank; an invalid one is as passed
    MessageState state = MessageState::open;
    bool knows_peer = true;
    bool knows_tag = true;
    bool unmatched = false;

    explicit operator bool() const { return origin != nullptr; }
    [[nodiscard]] bool sends() const { return origin->direction == Direction::send; }
    // As lockstep::moment_ns.
    [[nodiscard]] int64_t moment_ns() const { return sends() || exit_ns == no_time ? enter_ns : exit_ns; }
    // "float64[2]", "to rank 3" and "tag 7"; the first and the last may be empty.
    [[nodiscard]] std::string amount_text() const;
    [[nodiscard]] std::string peer_text() const;
    [[nodiscard]] std::string tag_text() const;
    // "Isend of float64[2] to rank 3 with tag 7"
    [[nodiscard]] std::string text() const;
    // "done", "never ended; no receive was posted for it"
    [[nodiscard]] std::string outcome_text(bool running) const;
};

// A message with its other end, if that is known.
struct Exchange {
    Posted own;
    Posted other;

    // Either may be none.
    [[nodiscard]] const Posted& send() const { return own.sends() ? own : other; }
    [[nodiscard]] const Posted& receive() const { return own.sends() ? other : own; }
};

// Copies messages out of traces, and stores their texts once.
class PostedMaker {
public:
    explicit PostedMaker(const Analysis& with_clocks) : with_clocks_{with_clocks} {}

    // Must come before the messages of another trace.
    void forget_trace();
    [[nodiscard]] Posted make(const Trace& trace, const MessagePairs& pairs, MessageRef ref);
    [[nodiscard]] const std::shared_ptr<const CodePlace>& place_of(const Trace& trace, const MessageContext& context);

private:
    const Analysis& with_clocks_;
    std::map<std::pair<std::string, std::string>, std::shared_ptr<const CodePlace>> places_;
    std::unordered_map<const MessageContext*, std::shared_ptr<const CodePlace>> known_places_;
    std::unordered_map<const MessageContext*, std::shared_ptr<const MessageOrigin>> origins_;
};

// `place` is the message's own, or that of a wait for it.
[[nodiscard]] bool passes(const Filter& filter, const MessageOrigin& origin, const CodePlace& place);

// The message to show first of a finding that has no call: a suspect's, if there is one. Else null.
[[nodiscard]] const ShownMessage* leading_message(const Finding& finding);

}  // namespace lockstep::viewer
