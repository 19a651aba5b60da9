#pragma once

#include <optional>
#include <string>

#include "rules/meeting.hpp"

namespace lockstep {

struct OwnFault {
    Kind kind = Kind::invalid_argument;
    std::string deed;  // goes after the rank: "passed root 7, but the communicator has 4 ranks"
};

// What is wrong with a call whatever the other ranks do.
[[nodiscard]] std::optional<OwnFault> check_own_arguments(const Fingerprint& call, const Seat& seat);

}  // namespace lockstep
