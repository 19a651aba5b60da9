#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "model/message.hpp"
#include "store/digits.hpp"

namespace lockstep::store {

// Consecutive messages of one series of a process, in at most a page. The legend lists what the messages of a loop
// share, and each message's line names an entry of it. Every column counts from its least value.
struct MessageChunk {
    enum Column : uint8_t {
        context,
        wait_context,  // 0 for none, else one more than its zigzagged distance from the context
        status,        // the state, and above it the flags
        peer,
        tag,
        messages_until_end,
        calls_until_end,

        entry,  // this and the rest are in the lines
        count,
        unfilled,
        next_call,
        enter,  // from a steady pace; this and the next two count units
        exit,   // as in Chunk
        wait,
        columns
    };
    static constexpr size_t legend_columns = entry;
    static constexpr int flags_shift = 3;
    static constexpr std::array<std::string_view, columns> least_names{
        "least_context",   "least_wait_context", "least_status", "least_peer",  "least_tag",
        "least_messages",  "least_calls",        "least_entry",  "least_count", "least_unfilled",
        "least_next_call", "least_enter",        "least_exit",   "least_wait"};

    // Of as many messages, from the first, as fit.
    [[nodiscard]] static MessageChunk of(MessageNumber first, std::span<const Message> messages);
    [[nodiscard]] MessageNumber end() const { return first + static_cast<int64_t>(lines.lines()); }
    [[nodiscard]] int64_t checksum() const;
    // Throws Damage.
    [[nodiscard]] std::vector<Message> decode() const;

    MessageNumber first = 0;
    int64_t unit_ns = 1;  // a power of ten, up to a microsecond where messages are far apart
    int64_t pace = 0;
    std::array<int64_t, columns> least{};
    DigitTable legend;
    DigitTable lines;
    std::string anchors;  // for each anchored message, its line in 2 bytes and its anchor in 8
};

}  // namespace lockstep::store
