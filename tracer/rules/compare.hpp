#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "model/comm.hpp"
#include "model/finding.hpp"
#include "model/fingerprint.hpp"

namespace lockstep {

struct Participant {
    const Fingerprint* call = nullptr;  // null if this member's call is missing
    const Neighbors* neighbors = nullptr;
    int32_t world_rank = unknown_rank;
};

// The calls that meet in one collective, one per member of the communicator.
struct Meeting {
    std::span<const Participant> members;
    int32_t first_group_size = 0;
    bool cartesian = false;
};

struct Fault {
    Kind kind = Kind::op_mismatch;
    Severity severity = Severity::error;
    std::vector<int32_t> suspects;  // indexes of members, ascending
    std::string message;
};

// Every rule that needs only the arguments. The gravest fault comes first.
[[nodiscard]] std::vector<Fault> compare_calls(const Meeting& meeting);

}  // namespace lockstep
