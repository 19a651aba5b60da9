#include "capture/rerun/mpi/communicator.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

namespace lockstep::capture {
namespace {

constexpr std::array lists{&Communicator::members,      &Communicator::remote_members,
                           &Communicator::dims,         &Communicator::periods,
                           &Communicator::index,        &Communicator::edges,
                           &Communicator::sources,      &Communicator::source_weights,
                           &Communicator::destinations, &Communicator::destination_weights};
constexpr int64_t longest_list = 1 << 26;

std::vector<int> ranks_in(int (*group_of)(MPI_Comm, MPI_Group*), MPI_Comm comm) {
    MPI_Group group = MPI_GROUP_NULL;
    group_of(comm, &group);
    std::vector<int> ranks = world_ranks_of(group);
    PMPI_Group_free(&group);
    return ranks;
}

// MPICH refuses null arrays, even for nothing.
int* room(std::vector<int>& list, int length) {
    list.reserve(1);
    list.resize(std::max(length, 0));
    return list.data();
}

void read_topology(MPI_Comm handle, Communicator& comm) {
    int topology = MPI_UNDEFINED, first = 0, second = 0, weighted = 0;
    PMPI_Topo_test(handle, &topology);
    if (topology == MPI_CART) {
        comm.topology = Topology::cartesian;
        std::vector<int> coordinates;
        PMPI_Cartdim_get(handle, &first);
        if (first > 0)
            PMPI_Cart_get(handle, first, room(comm.dims, first), room(comm.periods, first), room(coordinates, first));
    } else if (topology == MPI_GRAPH) {
        comm.topology = Topology::graph;
        PMPI_Graphdims_get(handle, &first, &second);
        PMPI_Graph_get(handle, first, second, room(comm.index, first), room(comm.edges, second));
    } else if (topology == MPI_DIST_GRAPH) {
        PMPI_Dist_graph_neighbors_count(handle, &first, &second, &weighted);
        comm.topology = weighted != 0 ? Topology::weighted : Topology::distributed;
        PMPI_Dist_graph_neighbors(handle, first, room(comm.sources, first), room(comm.source_weights, first), second,
                                  room(comm.destinations, second), room(comm.destination_weights, second));
    }
}

}  // namespace

std::vector<int> world_ranks_of(MPI_Group group) {
    int size = 0;
    if (group == MPI_GROUP_NULL || PMPI_Group_size(group, &size) != MPI_SUCCESS || size == 0) return {};
    std::vector<int> ranks(size), world_ranks(size);
    std::iota(ranks.begin(), ranks.end(), 0);
    MPI_Group world = MPI_GROUP_NULL;
    PMPI_Comm_group(MPI_COMM_WORLD, &world);
    PMPI_Group_translate_ranks(group, size, ranks.data(), world, world_ranks.data());
    PMPI_Group_free(&world);
    return world_ranks;
}

Communicator communicator_of(MPI_Comm comm) {
    if (comm == MPI_COMM_NULL) return {};
    Communicator found{.members = ranks_in(PMPI_Comm_group, comm)};
    int two_groups = 0;
    PMPI_Comm_rank(comm, &found.rank);
    PMPI_Comm_test_inter(comm, &two_groups);
    if (two_groups != 0) {
        found.remote_members = ranks_in(PMPI_Comm_remote_group, comm);
    } else {
        read_topology(comm, found);
    }
    return found;
}

// After the rank and the topology come the lists. Each is a length, a first value and a step for every run, and then 0.
std::vector<int64_t> numbers_of(const Communicator& comm) {
    std::vector<int64_t> numbers{comm.rank, static_cast<int64_t>(comm.topology)};
    for (const auto member : lists) {
        const std::vector<int>& list = comm.*member;
        for (size_t first = 0, end = 0; first < list.size(); first = end) {
            const int64_t step = first + 1 < list.size() ? int64_t{list[first + 1]} - list[first] : 0;
            for (end = first + 1; end < list.size() && list[end] == list[end - 1] + step;) ++end;
            numbers.insert(numbers.end(), {static_cast<int64_t>(end - first), list[first], step});
        }
        numbers.push_back(0);
    }
    return numbers;
}

std::optional<Communicator> communicator_from(std::span<const int64_t> numbers) {
    if (numbers.size() < 2) return std::nullopt;
    Communicator comm{.rank = static_cast<int>(numbers[0]), .topology = static_cast<Topology>(numbers[1])};
    numbers = numbers.subspan(2);
    for (const auto member : lists) {
        std::vector<int>& list = comm.*member;
        for (; numbers.size() > 3 && numbers[0] != 0; numbers = numbers.subspan(3)) {
            if (numbers[0] > longest_list - std::ssize(list)) return std::nullopt;
            for (uint64_t place = 0; std::cmp_less(place, numbers[0]); ++place)
                list.push_back(static_cast<int>(numbers[1] + place * numbers[2]));
        }
        if (numbers.empty() || numbers[0] != 0) return std::nullopt;
        numbers = numbers.subspan(1);
    }
    return comm;
}

}  // namespace lockstep::capture
