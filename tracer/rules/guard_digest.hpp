#pragma once

#include <cstdint>
#include <optional>

#include "rules/meeting.hpp"

namespace lockstep {

// One rank's share of a checksum over a collective call. Summed over all members, modulo 2^64, the shares give zero if
// the calls agree. Any other sum is a suspicion, not a verdict: MPI_PACKED against typed data also gives one. The
// guard then collects the fingerprints and asks compare_calls. It takes time by the runs in a count vector.
[[nodiscard]] uint64_t guard_digest(const Fingerprint& call, const Seat& seat);

// The same, but if the sum is zero, compare_calls has not even a warning. Nothing for a call that no sum can clear.
[[nodiscard]] std::optional<uint64_t> agreement_digest(const Fingerprint& call, const Seat& seat);
// A share of a sum that is zero if all members give the same hash.
[[nodiscard]] uint64_t equality_digest(uint64_t value, const Seat& seat);

}  // namespace lockstep
