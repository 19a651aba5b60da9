#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "model/comm.hpp"
#include "model/finding.hpp"
#include "model/fingerprint.hpp"

namespace lockstep {

// Where a rank stands in a communicator.
struct Seat {
    int32_t member = 0;  // its index in Comm::members
    int32_t size = 1;
    int32_t first_group_size = 0;
    const Neighbors* neighbors = nullptr;
    bool cartesian = false;

    [[nodiscard]] bool inter() const { return first_group_size > 0; }
    [[nodiscard]] bool in_first_group() const { return member < first_group_size; }
    // The members that it exchanges data with: all, or the other group of an intercommunicator.
    [[nodiscard]] int32_t first_peer() const { return in_first_group() ? first_group_size : 0; }
    [[nodiscard]] int32_t peers() const {
        return !inter() ? size : in_first_group() ? size - first_group_size : first_group_size;
    }
    // The member that a root argument names, or unknown_rank.
    [[nodiscard]] int32_t root_member(int32_t root) const {
        if (root == root_is_here) return inter() ? member : unknown_rank;
        return root >= 0 && root < peers() ? first_peer() + root : unknown_rank;
    }
};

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

    [[nodiscard]] int32_t size() const { return static_cast<int32_t>(members.size()); }
    [[nodiscard]] Seat seat(int32_t member) const {
        return {member, size(), first_group_size, members[member].neighbors, cartesian};
    }
    // "ranks 0-1,3", by world rank.
    [[nodiscard]] std::string ranks_text(std::span<const int32_t> some_members) const;
    [[nodiscard]] std::string rank_text(int32_t member) const { return ranks_text({&member, 1}); }
};

struct Fault {
    Kind kind = Kind::op_mismatch;
    Severity severity = Severity::error;
    std::vector<int32_t> suspects;  // indexes of members, ascending
    std::string message;
};

// The text with a capital at the start and a full stop at the end.
[[nodiscard]] std::string sentence(std::string text);

}  // namespace lockstep
