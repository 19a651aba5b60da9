#pragma once

#include <span>
#include <vector>

#include "call.hpp"
#include "tiling.hpp"

// Moves tensors whose shapes the ranks have agreed on. Each is cut into pieces, so no count or offset meets MPI's
// limits.
namespace lockstep::collectives {

// A part of a tensor that goes to a peer, or comes from one. Its counterpart there has the same shape and tag.
struct Block {
    TensorView view;
    int peer;
    int tag = 0;
};

// Block i is the next lengths[i] rows, and belongs to rank i.
[[nodiscard]] std::vector<Block> cut_into_blocks(const TensorView& tensor, std::span<const int64_t> lengths);

// Collective. The rows of every rank's output, or nothing unless every rank brings one.
[[nodiscard]] std::vector<int64_t> output_lengths(const Call& call, const Output& output);

// The most bytes to send to each of `peers` ranks at a time.
[[nodiscard]] int64_t piece_bytes_for(const Options& options, int peers);

struct Exchange {
    // Each list's blocks come from one tensor, and no received block overlaps another block.
    std::vector<Block> sends;
    std::vector<Block> receives;
    // These two are the same on all ranks. With no `most_peers`, a rank may talk to every other.
    AxisSet fast_axes = 0;
    int most_peers = 0;
};

// Collective.
void run_exchange(const Call& call, const Exchange& exchange);

// The fast axes of all ranks' tensors. It is collective unless there is only one axis.
[[nodiscard]] AxisSet common_fast_axes(const Call& call, int dimensions, const TensorView& input,
                                       const TensorView& output);

// From the root's tensor to all the others', which have the same shape.
void broadcast_tensor(const Call& call, const TensorView& tensor);

// Fills in the other ranks' blocks of `joined`, which already holds this rank's.
void share_blocks(const Call& call, const TensorView& joined, std::span<const int64_t> lengths);

}  // namespace lockstep::collectives
