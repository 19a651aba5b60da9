#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "model/peer_blocks.hpp"
#include "spool/codec.hpp"

namespace lockstep::store {

// A PeerBlocks without types, in few bytes where the counts are irregular and the blocks lie end to end.
struct CountVector {
    [[nodiscard]] static CountVector of(const PeerBlocks& blocks);
    // Throws Damage.
    [[nodiscard]] std::shared_ptr<const PeerBlocks> blocks() const;

    uint32_t runs = 0;
    uint64_t unit = 0;   // all counts are multiples of it
    std::string counts;  // in units and all of one width, lowest bit first; the width is as large as the bytes allow
    // These have a number for each run, or are empty if all would be 0.
    std::vector<uint32_t> more_peers;
    std::vector<int64_t> gaps;        // between the last block that is not empty and the run's first
    std::vector<int64_t> inner_gaps;  // between the run's blocks
};

}  // namespace lockstep::store

namespace lockstep::spool {
LOCKSTEP_LAYOUT(store::CountVector, x.runs, x.unit, x.counts, x.more_peers, x.gaps, x.inner_gaps);
}  // namespace lockstep::spool
