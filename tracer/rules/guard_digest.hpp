#pragma once

#include <cstdint>

#include "model/comm.hpp"
#include "model/fingerprint.hpp"

namespace lockstep {

// Where a rank stands in a communicator.
struct Seat {
    int32_t member = 0;  // its index in Comm::members
    int32_t size = 1;
    int32_t first_group_size = 0;
    const Neighbors* neighbors = nullptr;
    bool cartesian = false;
};

// One rank's share of a checksum over a collective call. Summed over all members, modulo 2^64, the shares give zero if
// the calls agree. Any other sum is a suspicion, not a verdict: MPI_PACKED against typed data also gives one. The
// guard then collects the fingerprints and asks compare_calls.
[[nodiscard]] uint64_t guard_digest(const Fingerprint& call, const Seat& seat);

}  // namespace lockstep
