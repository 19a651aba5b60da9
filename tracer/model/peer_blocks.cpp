#include "model/peer_blocks.hpp"

#include <algorithm>
#include <limits>

#include "model/error.hpp"
#include "model/hash.hpp"

namespace lockstep {
namespace {

uint64_t type_identity(const PeerBlock& block) { return block.type ? block.type->identity : 0; }

// Counts and displacements may be garbage, so their arithmetic wraps.
int64_t wrapping_step(int64_t from, int64_t steps, int64_t step) {
    return static_cast<int64_t>(static_cast<uint64_t>(from) +
                                static_cast<uint64_t>(steps) * static_cast<uint64_t>(step));
}

}  // namespace

int64_t BlockRun::displacement_of(int32_t peer) const {
    return wrapping_step(first.displacement, peer - first_peer, displacement_step);
}

void PeerBlocks::append(PeerBlock block, int32_t peers, int64_t displacement_step) {
    const int32_t next = this->peers();
    if (peers < 1 || peers > std::numeric_limits<int32_t>::max() - next) throw Error{"a count vector is too long"};
    if (block.count == 0) block = {};
    if (block.count == 0 || peers == 1) displacement_step = 0;
    if (!runs_.empty()) {
        BlockRun& last = runs_.back();
        const int64_t step = wrapping_step(block.displacement, -1, last.displacement_of(next - 1));
        if (last.first.count == block.count && type_identity(last.first) == type_identity(block) &&
            (last.peers == 1 || last.displacement_step == step) && (peers == 1 || displacement_step == step)) {
            last.displacement_step = step;
            last.peers += peers;
            return;
        }
    }
    runs_.push_back({next, peers, std::move(block), displacement_step});
}

PeerBlock PeerBlocks::at(int32_t peer) const {
    if (peer < 0 || peer >= peers()) return {};
    const BlockRun& run = *std::prev(std::ranges::upper_bound(runs_, peer, {}, &BlockRun::first_peer));
    return {run.first.count, run.displacement_of(peer), run.first.type};
}

int64_t PeerBlocks::total_count() const {
    int64_t total = 0;
    for (const BlockRun& run : runs_) total = wrapping_step(total, run.peers, run.first.count);
    return total;
}

uint64_t PeerBlocks::identity() const {
    uint64_t state = 1;
    for (const BlockRun& run : runs_) {
        state = hash_of(state, run.peers, run.first.count, run.first.displacement, run.displacement_step,
                        type_identity(run.first));
    }
    return state;
}

}  // namespace lockstep
