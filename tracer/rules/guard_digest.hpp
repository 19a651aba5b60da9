#pragma once

#include <cstdint>

#include "rules/meeting.hpp"

namespace lockstep {

// One rank's share of a checksum over a collective call. Summed over all members, modulo 2^64, the shares give zero if
// the calls agree. Any other sum is a suspicion, not a verdict: MPI_PACKED against typed data also gives one. The
// guard then collects the fingerprints and asks compare_calls. It takes time by the number of members, so cache it.
[[nodiscard]] uint64_t guard_digest(const Fingerprint& call, const Seat& seat);

}  // namespace lockstep
