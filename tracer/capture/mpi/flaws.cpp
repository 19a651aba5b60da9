#include "capture/mpi/flaws.hpp"

#include <span>

#include "capture/mpi/communicators.hpp"
#include "capture/mpi/probes.hpp"

namespace lockstep::capture {
namespace {

using std::to_string;

std::string flaw_of_array(const std::string& name, const int* values, int64_t length) {
    if (length == 0 || is_readable(values, length * sizeof *values)) return "";
    return "an array of " + name + " that does not hold " + to_string(length) + " numbers";
}

}  // namespace

std::string bad_handle(const char* what) { return std::string{what} + " that was never set or has been freed"; }

std::string flaw_of_unknown(MPI_Comm comm) {
    return comm != MPI_COMM_NULL && communicators_can_be_found() ? bad_handle("a communicator") : "";
}

std::string flaw_of_rank(const char* role, int rank, int size) {
    if (rank >= 0 && rank < size) return "";
    return std::string{"the "} + role + " " + to_string(rank) + ", but the ranks are 0 to " + to_string(size - 1);
}

std::string flaw_if_negative(const char* what, int64_t value) {
    return value < 0 ? std::string{"the negative "} + what + " " + to_string(value) : "";
}

// MPI-4.1 8.5.1
std::string flaw_of_grid(int axes, const int* dims, int size) {
    if (axes < 0) return flaw_if_negative("number of dimensions", axes);
    if (std::string flaw = flaw_of_array("extents", dims, axes); !flaw.empty()) return flaw;
    int64_t places = 1;
    for (int axis = 0; axis < axes; ++axis) {
        if (dims[axis] <= 0) {
            return (dims[axis] < 0 ? "the negative extent " : "the extent ") + to_string(dims[axis]) +
                   " for dimension " + to_string(axis);
        }
        if (places <= size) places *= dims[axis];
    }
    return places > size ? "a grid with more places than the communicator's size, " + to_string(size) : "";
}

// MPI-4.1 8.5.3
std::string flaw_of_graph(int nodes, const int* index, const int* edges, int size) {
    if (nodes < 0) return flaw_if_negative("number of nodes", nodes);
    if (nodes > size) return "a graph with more nodes than the communicator's size, " + to_string(size);
    if (std::string flaw = flaw_of_array("indexes", index, nodes); !flaw.empty()) return flaw;
    int edge_count = 0;
    for (int node = 0; node < nodes; edge_count = index[node++]) {
        if (index[node] < edge_count)
            return "an index that falls at node " + to_string(node) + ", although it is a running total of edges";
    }
    return flaw_of_neighbors("neighbour", edge_count, edges, nodes);
}

std::string flaw_of_neighbors(const char* role, int64_t degree, const int* ranks, int size) {
    if (degree < 0) return flaw_if_negative("degree", degree);
    if (std::string flaw = flaw_of_array(std::string{role} + "s", ranks, degree); !flaw.empty()) return flaw;
    for (const int rank : std::span{ranks, static_cast<size_t>(degree)}) {
        if (rank != MPI_PROC_NULL && (rank < 0 || rank >= size)) return flaw_of_rank(role, rank, size);
    }
    return "";
}

// MPI-4.1 8.5.4
std::string flaw_of_edges(int count, const int* sources, const int* degrees, const int* destinations, int size) {
    if (count < 0) return flaw_if_negative("number of sources", count);
    if (std::string flaw = flaw_of_neighbors("source", count, sources, size); !flaw.empty()) return flaw;
    if (std::string flaw = flaw_of_array("degrees", degrees, count); !flaw.empty()) return flaw;
    int64_t edge_count = 0;
    for (const int degree : std::span{degrees, static_cast<size_t>(count)}) {
        if (degree < 0) return flaw_if_negative("degree", degree);
        edge_count += degree;
    }
    return flaw_of_neighbors("destination", edge_count, destinations, size);
}

}  // namespace lockstep::capture
