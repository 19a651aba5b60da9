#pragma once

#include <vector>

#include "rules/meeting.hpp"

namespace lockstep {

// Equal for calls that are the same operation. Ibcast never matches Bcast (MPI-4.1 6.12), nor does a pickled one.
[[nodiscard]] uint64_t operation_key(const Fingerprint& call);
// "Iallreduce", "Bcast (object)"
[[nodiscard]] std::string operation_text(const Fingerprint& call);

// Every rule that needs only the arguments. The gravest fault comes first.
[[nodiscard]] std::vector<Fault> compare_calls(const Meeting& meeting);

}  // namespace lockstep
