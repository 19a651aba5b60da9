#pragma once

#include <mpi.h>

#include <cstdint>
#include <string>

// Invalid arguments that a fingerprint's other fields do not show. Each function gives the words for Fingerprint::flaw,
// or none. `size` is that of the communicator.
namespace lockstep::capture {

// For a handle that was never set or has been freed. `what` is "a datatype" or the like.
[[nodiscard]] std::string bad_handle(const char* what);
// For a communicator that find_communicator does not know.
[[nodiscard]] std::string flaw_of_unknown(MPI_Comm comm);

[[nodiscard]] std::string flaw_of_rank(const char* role, int rank, int size);
[[nodiscard]] std::string flaw_if_negative(const char* what, int64_t value);
[[nodiscard]] std::string flaw_of_grid(int axes, const int* dims, int size);
[[nodiscard]] std::string flaw_of_graph(int nodes, const int* index, const int* edges, int size);
[[nodiscard]] std::string flaw_of_neighbors(const char* role, int64_t degree, const int* ranks, int size);
[[nodiscard]] std::string flaw_of_edges(int count, const int* sources, const int* degrees, const int* destinations,
                                        int size);

}  // namespace lockstep::capture
