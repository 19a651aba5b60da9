#pragma once

#include <cstdint>
#include <vector>

#include "model/signature.hpp"
#include "rules/meeting.hpp"

namespace lockstep {

// The same amount of data going to, or coming from, each of some adjacent members.
struct Transfer {
    int32_t first_peer = 0;  // an index in Comm::members
    int32_t peers = 0;
    int32_t channel = 0;  // tells apart several edges between two neighbours
    int32_t first_block = 0;
    Signature amount;
    const Buffer* buffer = nullptr;

    [[nodiscard]] int32_t end_peer() const { return first_peer + peers; }
};

// What a call means to send and receive, whatever the operation, by ascending peer. A reduction's input goes to every
// rank that gets a result from it. Amounts that the source does not tell are left out.
struct Transfers {
    std::vector<Transfer> sends;
    std::vector<Transfer> receives;
};

[[nodiscard]] Transfers transfers_of(const Fingerprint& call, const Seat& seat);
// Null if there is none.
[[nodiscard]] const Transfer* find_transfer(const std::vector<Transfer>& transfers, int32_t peer, int32_t channel);

// An edge weighs as_sender(from) * as_receiver(to) * content_weight, modulo 2^64. If both ends agree on every edge,
// the sends weigh as much as the receives, which can be checked run by run instead of pair by pair.
// The first two give the sum for the members from `first` to before `end`, in constant time.
[[nodiscard]] uint64_t as_senders(int32_t first, int32_t end);
[[nodiscard]] uint64_t as_receivers(int32_t first, int32_t end);
[[nodiscard]] inline uint64_t as_sender(int32_t member) { return as_senders(member, member + 1); }
[[nodiscard]] inline uint64_t as_receiver(int32_t member) { return as_receivers(member, member + 1); }
[[nodiscard]] uint64_t content_weight(const Transfer& transfer);

}  // namespace lockstep
