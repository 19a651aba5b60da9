#include "lockstep/collectives/group.hpp"

#include <algorithm>

#include "arguments.hpp"
#include "modules.hpp"
#include "operation_table.hpp"

namespace lockstep::collectives {

Group::Group(std::shared_ptr<Transport> transport) : transport_{std::move(transport)} {}

Group Group::subgroup(List<int> members) const {
    Group part;
    part.seen_from_outside_ = std::make_shared<const std::vector<int>>(members.begin(), members.end());
    if (!is_member()) return part;

    const std::string settings = "ranks=" + ranks_text(members);
    const Terms terms{.operation = operation::new_group, .settings = settings.c_str()};
    const Options options;
    Call call{*this, terms, options, __builtin_return_address(0)};
    std::vector<int> ranks;
    call.agree([&] {
        std::vector<bool> listed(size());
        for (const int member : members) {
            const std::optional<GroupRank> found = rank_of(WorldRank{member});
            if (!found) {
                reject("world rank " + std::to_string(member) + " is not in the parent group, which holds " +
                       ranks_text(world_ranks()));
            }
            if (listed[found->value]) reject("world rank " + std::to_string(member) + " is listed twice");
            listed[found->value] = true;
            ranks.push_back(found->value);
        }
    });
    part.transport_ = transport_->subgroup(ranks);
    return part;
}

std::optional<GroupRank> Group::rank_of(WorldRank rank) const {
    const std::span<const int> members = world_ranks();
    if (rank.value >= 0 && rank.value < size() && members[rank.value] == rank.value) return GroupRank{rank.value};
    const auto found = std::ranges::find(members, rank.value);
    if (found == members.end()) return std::nullopt;
    return GroupRank{static_cast<int>(found - members.begin())};
}

int Group::rank() const { return transport_ ? transport_->rank() : -1; }

std::span<const int> Group::world_ranks() const {
    if (transport_) return transport_->world_ranks();
    if (seen_from_outside_) return *seen_from_outside_;
    return {};
}

const Group& world() {
    static const Group everyone = group_of_handle(running_mpi().world_handle());
    return everyone;
}

Group group_of_handle(uintptr_t comm) { return Group{running_mpi().borrow(comm)}; }

uintptr_t handle_of(const Group& group) {
    if (!group.is_member() || !group.transport()->comm_address()) reject("the group has no MPI communicator here");
    return group.transport()->comm_handle();
}

void refuse(const Group& group, std::string_view call, const Error& reason, const Options& options) {
    if (!group.is_member()) throw reason;
    const std::string name{call};
    const auto* known = std::ranges::find(operation::all, call, &Operation::name);
    const Operation refused{name.c_str(), known == std::end(operation::all) ? "unknown" : (*known)->traced_as,
                            Compared::nothing};
    const Terms terms{.operation = refused};
    Call{group, terms, options, __builtin_return_address(0)}.agree([&] { throw reason; });
    __builtin_unreachable();
}

}  // namespace lockstep::collectives
