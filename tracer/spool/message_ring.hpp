#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "model/message.hpp"
#include "spool/file.hpp"

// A process's latest messages under MPI. They lie between the spool's stacks and its log, and are overwritten.
namespace lockstep::spool {

static_assert(sizeof(Message) == 104 && offsetof(Message, exit_ns) == 56, "a spool holds a Message byte for byte");

struct MessageRing {
    static constexpr uint64_t most_messages = 2 * tail_messages;

    struct Head {
        uint64_t posted = 0;
        uint64_t changes = 0;
        // Only in a copy that was saved from memory, where the file is not mapped.
        uint64_t first_whole = 0;
        uint64_t calls_entered = 0;
        uint64_t checksum = 0;
        uint64_t unused[3] = {};
    };

    Head head;
    Message messages[most_messages];  // by number, modulo the capacity; only that many exist
};

// Where in the file the ring lies.
struct MessageArea {
    uint64_t start_byte = 0;
    uint64_t capacity = 0;   // a power of two; 0 for a spool without a ring
    bool keeps_all = false;  // each half of the ring goes into the log before it is overwritten

    [[nodiscard]] size_t bytes() const { return sizeof(MessageRing::Head) + capacity * sizeof(Message); }

    // Writes what another thread may be changing, by way of `copy`. Safe in a signal handler.
    void save(const MessageRing& ring, MessageRing& copy, uint64_t calls_entered, int descriptor) const noexcept;

    // What it takes to decide whether the ring is worth reading.
    struct Glance {
        uint64_t stamp = 0;  // changes with the ring; 0 before the first message
        uint64_t last_ticks = 0;
    };
    [[nodiscard]] Glance glance(const File& file) const;

    struct Content {
        MessageNumber first = 0;
        std::vector<Message> messages;
        std::optional<int64_t> calls_entered;  // if the process may have posted more since this many
    };
    // Nothing if the ring is being saved just now, or is damaged.
    [[nodiscard]] std::optional<Content> read(const File& file) const;
};

}  // namespace lockstep::spool
