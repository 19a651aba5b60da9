#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "model/datatype.hpp"

namespace lockstep {

// What a v or w call sends to one peer or receives from it. The displacement is as passed: in items for a v call, in
// bytes for a w call. Only a w call has a type here.
struct PeerBlock {
    int64_t count = 0;
    int64_t displacement = 0;
    DatatypePtr type;
};

// Adjacent peers with one count and type, and evenly spaced displacements.
struct BlockRun {
    int32_t first_peer = 0;
    int32_t peers = 0;
    PeerBlock first;
    int64_t displacement_step = 0;

    [[nodiscard]] int32_t end_peer() const { return first_peer + peers; }
    [[nodiscard]] int64_t displacement_of(int32_t peer) const;
};

// A count vector with its displacements and types, in runs, so that repeating or sparse counts stay small on any
// number of ranks. The displacement and type of an empty block mean nothing and are not kept.
class PeerBlocks {
public:
    // Adds the next `peers` peers. Throws Error past 2^31 - 1 peers.
    void append(PeerBlock block, int32_t peers = 1, int64_t displacement_step = 0);

    [[nodiscard]] int32_t peers() const { return runs_.empty() ? 0 : runs_.back().end_peer(); }
    [[nodiscard]] std::span<const BlockRun> runs() const { return runs_; }
    // An empty block for a peer out of range.
    [[nodiscard]] PeerBlock at(int32_t peer) const;
    [[nodiscard]] int64_t total_count() const;
    // A hash of the content.
    [[nodiscard]] uint64_t identity() const;

private:
    std::vector<BlockRun> runs_;
};

}  // namespace lockstep
