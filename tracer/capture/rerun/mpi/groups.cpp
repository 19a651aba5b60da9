// In a rerun: what MPI tells of communicators and groups (MPI-4.1 7.3, 7.4.1 and 7.6.1).
#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "capture/rerun/mpi/world.hpp"

namespace lockstep::capture {
namespace {

using Ranks = std::vector<int>;

template <typename Value>
int tell(Value* into, Value value) {
    *into = value;
    return MPI_SUCCESS;
}

int size_of(const Ranks& ranks) { return static_cast<int>(ranks.size()); }

Ranks remote_members(MPI_Comm comm) {
    Ranks members = communicator_at(comm)->remote_members;
    if (members.empty()) throw std::out_of_range{"no intercommunicator"};
    return members;
}

int likeness(Ranks first, Ranks second) {
    if (first == second) return MPI_IDENT;
    std::ranges::sort(first);
    std::ranges::sort(second);
    return first == second ? MPI_SIMILAR : MPI_UNEQUAL;
}

// In the order of `from`.
Ranks filtered(Ranks from, const Ranks& others, bool keep_others) {
    const std::unordered_set<int> listed{others.begin(), others.end()};
    std::erase_if(from, [&](int rank) { return listed.contains(rank) != keep_others; });
    return from;
}

Ranks chosen(MPI_Group group, int count, const int* ranks) {
    const auto members = members_of(group);
    Ranks found;
    for (int place = 0; place < count; ++place) found.push_back(members->at(ranks[place]));
    return found;
}

Ranks in_ranges(MPI_Group group, int count, int (*ranges)[3]) {
    const auto members = members_of(group);
    Ranks found;
    for (int place = 0; place < count; ++place) {
        const auto [first, last, stride] = ranges[place];
        if (stride == 0) throw std::out_of_range{"no stride"};
        for (int64_t rank = first; stride > 0 ? rank <= last : rank >= last; rank += stride)
            found.push_back(members->at(rank));
    }
    return found;
}

int comm_size(MPI_Comm comm, int* size) { return tell(size, size_of(communicator_at(comm)->members)); }
int comm_rank(MPI_Comm comm, int* rank) { return tell(rank, communicator_at(comm)->rank); }
int comm_group(MPI_Comm comm, MPI_Group* group) { return tell(group, new_group(communicator_at(comm)->members)); }
int test_inter(MPI_Comm comm, int* flag) { return tell(flag, communicator_at(comm)->remote_members.empty() ? 0 : 1); }
int remote_size(MPI_Comm comm, int* size) { return tell(size, size_of(remote_members(comm))); }
int remote_group(MPI_Comm comm, MPI_Group* group) { return tell(group, new_group(remote_members(comm))); }

int comm_compare(MPI_Comm first, MPI_Comm second, int* result) {
    const CommunicatorPtr one = communicator_at(first), other = communicator_at(second);
    const int local = likeness(one->members, other->members);
    const int remote = likeness(one->remote_members, other->remote_members);
    if (first == second) return tell<int>(result, MPI_IDENT);
    if (local == MPI_UNEQUAL || remote == MPI_UNEQUAL) return tell<int>(result, MPI_UNEQUAL);
    return tell<int>(result, local == MPI_IDENT && remote == MPI_IDENT ? MPI_CONGRUENT : MPI_SIMILAR);
}

int get_attribute(MPI_Comm comm, int key, void* value, int* found) {
    static auto* const real = LOCKSTEP_REAL(Comm_get_attr);
    if (comm != MPI_COMM_WORLD || key != MPI_APPNUM) return real(comm, key, value, found);
    *static_cast<const int**>(value) = &launch().application;
    return tell(found, launch().application >= 0 ? 1 : 0);
}

int processor_name(char* name, int* length) {
    *length = static_cast<int>(launch().processor.copy(name, MPI_MAX_PROCESSOR_NAME - 1));
    return tell(name + *length, '\0');
}

int group_size(MPI_Group group, int* size) { return tell(size, size_of(*members_of(group))); }

int group_rank(MPI_Group group, int* rank) {
    const auto members = members_of(group);
    const auto own = std::ranges::find(*members, launch().rank);
    return tell<int>(rank, own != members->end() ? static_cast<int>(own - members->begin()) : MPI_UNDEFINED);
}

int translate_ranks(MPI_Group from, int count, const int* ranks, MPI_Group to, int* results) {
    const auto given = members_of(from), wanted = members_of(to);
    std::unordered_map<int, int> places;
    for (int rank = 0; rank < size_of(*wanted); ++rank) places[(*wanted)[rank]] = rank;
    for (int place = 0; place < count; ++place) {
        results[place] = ranks[place] == MPI_PROC_NULL
                             ? MPI_PROC_NULL
                             : places.try_emplace(given->at(ranks[place]), MPI_UNDEFINED).first->second;
    }
    return MPI_SUCCESS;
}

int group_compare(MPI_Group first, MPI_Group second, int* result) {
    return tell(result, likeness(*members_of(first), *members_of(second)));
}

int group_union(MPI_Group first, MPI_Group second, MPI_Group* made) {
    Ranks all = *members_of(first);
    const Ranks more = filtered(*members_of(second), all, false);
    all.insert(all.end(), more.begin(), more.end());
    return tell(made, new_group(std::move(all)));
}

template <bool keep_second>
int group_filter(MPI_Group first, MPI_Group second, MPI_Group* made) {
    return tell(made, new_group(filtered(*members_of(first), *members_of(second), keep_second)));
}

template <auto choose, typename List>
int include(MPI_Group group, int count, List list, MPI_Group* made) {
    return tell(made, new_group(choose(group, count, list)));
}

template <auto choose, typename List>
int exclude(MPI_Group group, int count, List list, MPI_Group* made) {
    return tell(made, new_group(filtered(*members_of(group), choose(group, count, list), false)));
}

int group_free(MPI_Group* group) {
    static auto* const real = LOCKSTEP_REAL(Group_free);
    if (group != nullptr) forget(*group);
    return real(group);
}

}  // namespace

void answer_for_groups(LocalFunctions& local) {
    using Ranges = int(*)[3];
    LOCKSTEP_STAND_IN(Comm_size, comm_size);
    LOCKSTEP_STAND_IN(Comm_rank, comm_rank);
    LOCKSTEP_STAND_IN(Comm_group, comm_group);
    LOCKSTEP_STAND_IN(Comm_test_inter, test_inter);
    LOCKSTEP_STAND_IN(Comm_remote_size, remote_size);
    LOCKSTEP_STAND_IN(Comm_remote_group, remote_group);
    LOCKSTEP_STAND_IN(Comm_compare, comm_compare);
    LOCKSTEP_STAND_IN(Comm_get_attr, get_attribute);
    LOCKSTEP_STAND_IN(Get_processor_name, processor_name);
    LOCKSTEP_STAND_IN(Group_size, group_size);
    LOCKSTEP_STAND_IN(Group_rank, group_rank);
    LOCKSTEP_STAND_IN(Group_translate_ranks, translate_ranks);
    LOCKSTEP_STAND_IN(Group_compare, group_compare);
    LOCKSTEP_STAND_IN(Group_union, group_union);
    LOCKSTEP_STAND_IN(Group_intersection, group_filter<true>);
    LOCKSTEP_STAND_IN(Group_difference, group_filter<false>);
    LOCKSTEP_STAND_IN(Group_incl, (include<chosen, const int*>));
    LOCKSTEP_STAND_IN(Group_excl, (exclude<chosen, const int*>));
    LOCKSTEP_STAND_IN(Group_range_incl, (include<in_ranges, Ranges>));
    LOCKSTEP_STAND_IN(Group_range_excl, (exclude<in_ranges, Ranges>));
    LOCKSTEP_STAND_IN(Group_free, group_free);
}

}  // namespace lockstep::capture
