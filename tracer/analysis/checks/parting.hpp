#pragma once

#include <cstdint>
#include <span>

#include "analysis/checks/casebook.hpp"

// What the paths of a column's calls say. Correct ranks may reach one call by different paths, so these are asked only
// where something has gone wrong.
namespace lockstep {

[[nodiscard]] bool moves_data(const Fingerprint& call);

// Whether the calls have different paths, other than one for the root and one for the rest.
[[nodiscard]] bool are_apart(const Evidence& evidence, const Comm& comm, std::span<const CallRef> calls);

// Whether a column's calls are meant to meet, so that a fault of this kind lies in their arguments.
[[nodiscard]] bool are_one_call(const Evidence& evidence, CommId comm, uint32_t column, Kind kind);

// Whether calls that are not known to be one have paths as the two forms of one call would.
[[nodiscard]] bool might_be_one_call(const Evidence& evidence, const Comm& comm, std::span<const CallRef> calls);

// The column from which two members' calls came by different paths, and met by chance, until the trouble in `column`.
// That column itself if they were together until then, or often part and meet again in this way.
[[nodiscard]] uint32_t parted_for_good(const Evidence& evidence, CommId comm, uint32_t column, uint32_t one,
                                       uint32_t other);

// The members that are not where most are. On a tie, those whose messages the absent members wait for; else all.
[[nodiscard]] Members strays_in(const Evidence& evidence, const Comm& comm, std::span<const CallRef> calls,
                                bool by_path);

// A call_mismatch in the column, with the strays as its suspects.
[[nodiscard]] Case case_of_parting(const Evidence& evidence, Severity severity, CommId comm, uint32_t column,
                                   const Members& strays, DifferentCalls particulars);

}  // namespace lockstep
