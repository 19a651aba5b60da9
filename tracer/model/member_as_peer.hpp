#pragma once

#include <cstdint>

#include "model/ids.hpp"

// A process may know whom it waits for only as a member of the communicator. It then gives a number below unknown_rank
// as the wait's peer, and whoever loads the trace looks up the world rank.
namespace lockstep {

[[nodiscard]] constexpr int32_t member_as_peer(int32_t member) { return unknown_rank - 1 - member; }
// Negative if the peer is a world rank, or unknown.
[[nodiscard]] constexpr int64_t member_in_peer(int32_t peer) { return int64_t{unknown_rank} - 1 - peer; }

}  // namespace lockstep
