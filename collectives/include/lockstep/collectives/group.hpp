#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "lockstep/collectives/tensor.hpp"

namespace lockstep::collectives {

class Transport;

// A rank always says which numbering it is in. A plain int converts to neither.
struct WorldRank {
    constexpr explicit WorldRank(int rank) : value{rank} {}
    int value;
};
struct GroupRank {
    constexpr explicit GroupRank(int rank) : value{rank} {}
    int value;
};

struct Root {
    constexpr Root(WorldRank root) : rank{root.value}, in_world{true} {}
    constexpr Root(GroupRank root) : rank{root.value}, in_world{false} {}
    int rank;
    bool in_world;
};

// The ranks that take part in a call, as one process sees them. That process need not be among them: then every call
// does nothing and returns its input. Copies share one communicator. world() and group_of() make the first one.
class LOCKSTEP_COLLECTIVES_API Group {
public:
    // A group that this process is not in.
    Group() = default;
    explicit Group(std::shared_ptr<Transport> transport);

    // Collective over this group. The members are numbered in the order of the list.
    [[nodiscard]] Group subgroup(List<int> world_ranks) const;

    [[nodiscard]] bool is_member() const { return transport_ != nullptr; }
    [[nodiscard]] bool contains(WorldRank rank) const { return rank_of(rank).has_value(); }
    [[nodiscard]] std::optional<GroupRank> rank_of(WorldRank rank) const;
    // This process's rank in the group, or -1.
    [[nodiscard]] int rank() const;
    [[nodiscard]] int size() const { return static_cast<int>(world_ranks().size()); }
    // By group rank. Empty where the members are not known, as for MPI_COMM_NULL.
    [[nodiscard]] std::span<const int> world_ranks() const;

    // For the library's own use.
    [[nodiscard]] Transport* transport() const { return transport_.get(); }

private:
    std::shared_ptr<Transport> transport_;
    std::shared_ptr<const std::vector<int>> seen_from_outside_;
};

// MPI_COMM_WORLD of the MPI that the process has loaded, which must be initialised.
[[nodiscard]] LOCKSTEP_COLLECTIVES_API const Group& world();

// What group_of and comm_of are made of. The library links no MPI, so an MPI_Comm reaches it as a number.
[[nodiscard]] LOCKSTEP_COLLECTIVES_API Group group_of_handle(uintptr_t comm);
[[nodiscard]] LOCKSTEP_COLLECTIVES_API uintptr_t handle_of(const Group& group);

}  // namespace lockstep::collectives
