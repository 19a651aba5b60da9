#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "rules/meeting.hpp"

namespace lockstep {

struct OwnFault {
    Kind kind = Kind::invalid_argument;
    std::string deed;  // goes after the rank: "passed root 7, but the communicator has 4 ranks"
};

// The deed of an object call that overflows.
inline constexpr std::string_view pickles_overflowed =
    "had pickled objects of 2 GiB or more to move in one call, more bytes than a 32-bit count can hold";

// What is wrong with a call whatever the other ranks do.
[[nodiscard]] std::optional<OwnFault> check_own_arguments(const Fingerprint& call, const Seat& seat);

}  // namespace lockstep
