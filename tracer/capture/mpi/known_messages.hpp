#pragma once

#include <mpi.h>

#include <array>
#include <cstdint>
#include <unordered_map>

#include "capture/mpi/mpi_thread.hpp"
#include "capture/mpi/threads.hpp"

// What is worked out once for the messages of one line. Peer, tag and count may change from one to the next.
namespace lockstep::capture {

struct MessageArguments {
    Direction direction = Direction::send;
    const void* address = nullptr;
    int64_t count = 0;
    MPI_Datatype type{};
    int peer = 0;
    int tag = 0;
    MPI_Comm comm{};
    bool typed = true;  // false for a probe
};

struct KnownMessage {
    PreparedPtr prepared;
    const CommEnd* comm_end = nullptr;
    const int32_t* world_ranks = nullptr;  // of its peers
    uint32_t peers = 0;
    uint32_t largest_tag = 0;
    int64_t item_bytes = 0;
    Direction direction = Direction::send;
    bool is_valid = false;
    bool has_payload = false;
    bool may_be_changed = false;  // by the program, while it is being sent
    MpiCommPtr comm;
    Buffer buffer;

    [[nodiscard]] bool is_peer(int peer) const { return static_cast<uint32_t>(peer) < peers; }
    [[nodiscard]] int32_t world_rank_of(int peer) const { return is_peer(peer) ? world_ranks[peer] : unknown_rank; }
    [[nodiscard]] bool accepts_peer(int peer) const {
        return is_peer(peer) || (direction == Direction::receive && peer == MPI_ANY_SOURCE);
    }
    [[nodiscard]] bool accepts_tag(int tag) const {
        return static_cast<uint32_t>(tag) <= largest_tag || (direction == Direction::receive && tag == MPI_ANY_TAG);
    }
    [[nodiscard]] Buffer buffer_of(int64_t count) const { return {count, buffer.type, {}, {}, buffer.device}; }
};

// One thread's: by raw arguments, which takes a few comparisons, and by description.
struct KnownMessages {
    struct Raw {
        uint64_t site = 0;
        const Hook* hook = nullptr;
        uint64_t epoch = 0;
        uint64_t rest = 0;
        MPI_Datatype type{};
        MPI_Comm comm{};

        [[gnu::always_inline]] bool operator==(const Raw&) const = default;
        [[nodiscard]] uint64_t key() const {
            return (site + rest + to_word(comm) + (to_word(type) << 8)) * 0x9e3779b97f4a7c15;
        }
    };
    struct Recent {
        Raw raw;
        KnownMessage* known = nullptr;

        [[nodiscard, gnu::always_inline]] bool holds_for(const MessageArguments& given) const {
            return known->accepts_peer(given.peer) && known->accepts_tag(given.tag) && given.count >= 0 &&
                   (given.address != nullptr || given.count == 0);
        }
    };

    [[nodiscard]] Recent& recent_for(const Raw& raw) { return recent[raw.key() >> 56]; }

    std::array<Recent, 256> recent;
    std::unordered_map<uint64_t, Recent> by_arguments;
    std::unordered_map<uint64_t, Shared<KnownMessage>> all;
};

[[nodiscard, gnu::always_inline]] inline KnownMessages::Raw raw_message(const Invocation& invocation,
                                                                        const MessageArguments& given) {
    const Thread& thread = *invocation.thread;
    const uint64_t arrays = outer_arrays(thread);
    return {invocation.site,
            invocation.hook,
            handle_epoch.load(std::memory_order_relaxed),
            (arrays != 0 ? arrays + (given.count << 8) : 0) + (thread.composite_depth > 0 ? 2 : 0) +
                static_cast<uint64_t>(given.direction),
            given.type,
            given.comm};
}

// These last while a call is in progress on the thread; hold them in a Shared for longer.
[[nodiscard, gnu::cold]] KnownMessage& learn_message(const Invocation& invocation, const MessageArguments& given);
// This one does not look at the communicator's handle.
[[nodiscard]] KnownMessage& known_message_on(const Invocation& invocation, const MpiCommPtr& comm,
                                             const MessageArguments& given);
[[nodiscard, gnu::cold]] Prepared* learn_wait(const Invocation& invocation);

[[nodiscard, gnu::always_inline]] inline KnownMessage& known_message_for(const Invocation& invocation,
                                                                         const MessageArguments& given) {
    const KnownMessages::Raw raw = raw_message(invocation, given);
    const KnownMessages::Recent& recent = mpi_thread(invocation).messages->recent_for(raw);
    if (recent.raw == raw && recent.holds_for(given)) [[likely]]
        return *recent.known;
    // A copy, so that on the usual path the arguments never leave the registers.
    return learn_message(invocation, MessageArguments{given});
}

// For a call that waits for messages, or starts them. It may be null.
[[nodiscard]] inline Prepared* known_wait(const Invocation& invocation) {
    const KnownMessages::Recent& recent = mpi_thread(invocation).messages->recent_for({invocation.site});
    const bool repeats = recent.raw.site == invocation.site && recent.raw.hook == invocation.hook;
    return repeats ? recent.known->prepared.get() : learn_wait(invocation);
}

}  // namespace lockstep::capture
