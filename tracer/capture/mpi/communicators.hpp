#pragma once

#include <mpi.h>

#include <cstdint>
#include <memory>
#include <unordered_set>
#include <vector>

#include "capture/front/back_end.hpp"
#include "rules/guard_digest.hpp"

namespace lockstep::capture {

// This rank's place among the members of a communicator.
struct Members {
    std::vector<int32_t> world_ranks;  // of both groups of an intercommunicator; unknown_rank for strangers
    int32_t first_group_size = 0;      // 0 unless there are two groups
    int32_t member = 0;

    [[nodiscard]] int32_t size() const { return static_cast<int32_t>(world_ranks.size()); }
    [[nodiscard]] bool two_groups() const { return first_group_size > 0; }
    [[nodiscard]] bool in_second_group() const { return two_groups() && member >= first_group_size; }
    [[nodiscard]] int32_t rank() const { return in_second_group() ? member - first_group_size : member; }
    // How many ranks a message can go to: the remote group, where there is one.
    [[nodiscard]] int32_t peers() const { return in_second_group() ? first_group_size : size() - first_group_size; }
    [[nodiscard]] int32_t world_rank_of_peer(int32_t peer) const;
    [[nodiscard]] uint64_t identity() const;
};

// Anything with an order of collective calls: a communicator, a file, a window or a persistent request.
struct MpiComm {
    MPI_Comm handle = MPI_COMM_NULL;  // of a communicator proper, once it can be used
    uint64_t identity = 0;
    bool matchable = true;
    std::shared_ptr<const Members> members;
    std::shared_ptr<const Neighbors> neighbors;
    std::vector<int32_t> cartesian_dims;
    std::vector<bool> cartesian_periods;
    CommEndPtr comm_end;
    std::unordered_set<uint64_t> harmless_digests;  // sums that the guard has looked into

    [[nodiscard]] Seat seat() const {
        return {members->member, members->size(), members->first_group_size, neighbors.get(), !cartesian_dims.empty()};
    }
};
using MpiCommPtr = std::shared_ptr<MpiComm>;

// The call that makes a communicator.
struct Birth {
    const MpiComm* parent = nullptr;
    int64_t parent_seq = no_seq;
    const Invocation* invocation = nullptr;
};

// World ranks are ranks of this group, which is taken over.
void set_world_group(MPI_Group world);
void register_predefined_communicators();

// Null for MPI_COMM_NULL, for a handle that is not valid, and outside MPI's lifetime.
[[nodiscard]] MpiCommPtr find_communicator(MPI_Comm handle);
[[nodiscard]] bool communicators_can_be_found();
// From now until the handle is freed, find_communicator gives this.
void bind_handle(MPI_Comm handle, const MpiCommPtr& comm);
void forget_communicators();

// False if the handle is neither valid nor MPI_GROUP_NULL.
[[nodiscard]] bool may_be_group(MPI_Group group);
// Null if this rank is no member. `remote` is MPI_GROUP_NULL unless there are two groups.
[[nodiscard]] std::shared_ptr<const Members> members_of(MPI_Group local, MPI_Group remote);

// Each gives the same identity on all members, without a message.
// For what a collective call on the parent made.
[[nodiscard]] MpiCommPtr open_child(MPI_Comm made, const Birth& birth);
// For what has the parent's members and topology: a copy, a file, a window or a persistent request.
[[nodiscard]] MpiCommPtr open_copy(CommKind kind, const Birth& birth);
// For what is known only by its members, a tag, and how often these have been used before.
[[nodiscard]] MpiCommPtr open_by_members(std::shared_ptr<const Members> members, uint64_t tag, const Birth& birth);
[[nodiscard]] MpiCommPtr open_intercommunicator(MPI_Comm made, const Birth& birth);

}  // namespace lockstep::capture
