// In a rerun: what MPI tells of topologies (MPI-4.1 8.5.5 to 8.5.8).
#include <algorithm>
#include <numeric>

#include "capture/rerun/feed.hpp"
#include "capture/rerun/mpi/world.hpp"

namespace lockstep::capture {
namespace {

void require(bool holds) {
    if (!holds) throw std::out_of_range{"a bad argument"};
}

CommunicatorPtr with_topology(MPI_Comm comm, Topology wanted) {
    CommunicatorPtr found = communicator_at(comm);
    require((found->topology == Topology::weighted ? Topology::distributed : found->topology) == wanted);
    require(std::ranges::all_of(found->dims, [](int length) { return length > 0; }));
    return found;
}

void copy_some(std::span<const int> values, int most, int* into) {
    std::copy_n(values.begin(), std::clamp<ptrdiff_t>(most, 0, std::ssize(values)), into);
}

std::vector<int> coordinates_of(const Communicator& grid, int rank) {
    require(rank >= 0 && rank < std::ssize(grid.members));
    std::vector<int> coordinates(grid.dims.size());
    for (size_t axis = coordinates.size(); axis-- > 0; rank /= grid.dims[axis])
        coordinates[axis] = rank % grid.dims[axis];
    return coordinates;
}

int rank_at(const Communicator& grid, const int* coordinates) {
    int rank = 0;
    for (size_t axis = 0; axis < grid.dims.size(); ++axis) {
        const int length = grid.dims[axis];
        const int wrapped = (coordinates[axis] % length + length) % length;
        if (wrapped != coordinates[axis] && grid.periods.at(axis) == 0) return MPI_PROC_NULL;
        rank = rank * length + wrapped;
    }
    return rank;
}

std::span<const int> neighbors_of(const Communicator& graph, int rank) {
    const int end = graph.index.at(rank), first = rank > 0 ? graph.index[rank - 1] : 0;
    require(first >= 0 && first <= end && end <= std::ssize(graph.edges));
    return std::span{graph.edges}.subspan(first, end - first);
}

int topo_test(MPI_Comm comm, int* kind) {
    const Topology topology = communicator_at(comm)->topology;
    *kind = MPI_DIST_GRAPH;
    if (topology == Topology::none) *kind = MPI_UNDEFINED;
    if (topology == Topology::cartesian) *kind = MPI_CART;
    if (topology == Topology::graph) *kind = MPI_GRAPH;
    return MPI_SUCCESS;
}

int cartdim_get(MPI_Comm comm, int* axes) {
    *axes = static_cast<int>(with_topology(comm, Topology::cartesian)->dims.size());
    return MPI_SUCCESS;
}

int cart_coords(MPI_Comm comm, int rank, int most, int* coordinates) {
    copy_some(coordinates_of(*with_topology(comm, Topology::cartesian), rank), most, coordinates);
    return MPI_SUCCESS;
}

int cart_get(MPI_Comm comm, int most, int* dims, int* periods, int* coordinates) {
    const CommunicatorPtr grid = with_topology(comm, Topology::cartesian);
    copy_some(grid->dims, most, dims);
    copy_some(grid->periods, most, periods);
    return cart_coords(comm, grid->rank, most, coordinates);
}

int cart_rank(MPI_Comm comm, const int* coordinates, int* rank) {
    const int found = rank_at(*with_topology(comm, Topology::cartesian), coordinates);
    require(found != MPI_PROC_NULL);
    *rank = found;
    return MPI_SUCCESS;
}

int cart_shift(MPI_Comm comm, int axis, int distance, int* source, int* destination) {
    const CommunicatorPtr grid = with_topology(comm, Topology::cartesian);
    std::vector<int> ahead = coordinates_of(*grid, grid->rank), behind = ahead;
    ahead.at(axis) += distance;
    behind.at(axis) -= distance;
    *source = rank_at(*grid, behind.data());
    *destination = rank_at(*grid, ahead.data());
    return MPI_SUCCESS;
}

// Open MPI and MPICH both leave the ranks in their order, but disagree about those that are left over.
int graph_map(MPI_Comm comm, int nodes, const int* /*index*/, const int* /*edges*/, int* rank) {
    const int own = communicator_at(comm)->rank;
    if (own >= nodes) host->feed()->refuse("MPI_Cart_map or MPI_Graph_map for a rank outside the topology");
    *rank = own;
    return MPI_SUCCESS;
}

int cart_map(MPI_Comm comm, int axes, const int* dims, const int* /*periods*/, int* rank) {
    return graph_map(comm, std::reduce(dims, dims + axes, 1, std::multiplies{}), nullptr, nullptr, rank);
}

int graphdims_get(MPI_Comm comm, int* nodes, int* edges) {
    const CommunicatorPtr graph = with_topology(comm, Topology::graph);
    *nodes = static_cast<int>(graph->index.size());
    *edges = static_cast<int>(graph->edges.size());
    return MPI_SUCCESS;
}

int graph_get(MPI_Comm comm, int most_nodes, int most_edges, int* index, int* edges) {
    const CommunicatorPtr graph = with_topology(comm, Topology::graph);
    copy_some(graph->index, most_nodes, index);
    copy_some(graph->edges, most_edges, edges);
    return MPI_SUCCESS;
}

int graph_neighbors_count(MPI_Comm comm, int rank, int* count) {
    *count = static_cast<int>(neighbors_of(*with_topology(comm, Topology::graph), rank).size());
    return MPI_SUCCESS;
}

int graph_neighbors(MPI_Comm comm, int rank, int most, int* neighbors) {
    copy_some(neighbors_of(*with_topology(comm, Topology::graph), rank), most, neighbors);
    return MPI_SUCCESS;
}

int dist_graph_neighbors_count(MPI_Comm comm, int* in, int* out, int* weighted) {
    const CommunicatorPtr graph = with_topology(comm, Topology::distributed);
    *in = static_cast<int>(graph->sources.size());
    *out = static_cast<int>(graph->destinations.size());
    *weighted = graph->topology == Topology::weighted ? 1 : 0;
    return MPI_SUCCESS;
}

int dist_graph_neighbors(MPI_Comm comm, int most_in, int* sources, int* source_weights, int most_out, int* destinations,
                         int* destination_weights) {
    const CommunicatorPtr graph = with_topology(comm, Topology::distributed);
    copy_some(graph->sources, most_in, sources);
    copy_some(graph->destinations, most_out, destinations);
    if (graph->topology != Topology::weighted) return MPI_SUCCESS;
    if (source_weights != MPI_UNWEIGHTED) copy_some(graph->source_weights, most_in, source_weights);
    if (destination_weights != MPI_UNWEIGHTED) copy_some(graph->destination_weights, most_out, destination_weights);
    return MPI_SUCCESS;
}

}  // namespace

void answer_for_topologies(LocalFunctions& local) {
    LOCKSTEP_STAND_IN(Topo_test, topo_test);
    LOCKSTEP_STAND_IN(Cartdim_get, cartdim_get);
    LOCKSTEP_STAND_IN(Cart_get, cart_get);
    LOCKSTEP_STAND_IN(Cart_rank, cart_rank);
    LOCKSTEP_STAND_IN(Cart_coords, cart_coords);
    LOCKSTEP_STAND_IN(Cart_shift, cart_shift);
    LOCKSTEP_STAND_IN(Cart_map, cart_map);
    LOCKSTEP_STAND_IN(Graphdims_get, graphdims_get);
    LOCKSTEP_STAND_IN(Graph_get, graph_get);
    LOCKSTEP_STAND_IN(Graph_neighbors_count, graph_neighbors_count);
    LOCKSTEP_STAND_IN(Graph_neighbors, graph_neighbors);
    LOCKSTEP_STAND_IN(Graph_map, graph_map);
    LOCKSTEP_STAND_IN(Dist_graph_neighbors_count, dist_graph_neighbors_count);
    LOCKSTEP_STAND_IN(Dist_graph_neighbors, dist_graph_neighbors);
}

}  // namespace lockstep::capture
