#pragma once

#include <mpi.h>

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace lockstep::capture {

enum class Topology : uint8_t { none, cartesian, graph, distributed, weighted };

// All that MPI tells a rank about a communicator.
struct Communicator {
    std::vector<int> members;  // world ranks
    std::vector<int> remote_members;
    int rank = 0;
    Topology topology = Topology::none;
    std::vector<int> dims, periods;
    std::vector<int> index, edges;
    std::vector<int> sources, source_weights, destinations, destination_weights;
};

// These two ask MPI. The first gives none for MPI_GROUP_NULL.
[[nodiscard]] std::vector<int> world_ranks_of(MPI_Group group);
[[nodiscard]] Communicator communicator_of(MPI_Comm comm);

// As the numbers of an answer. Those that no job has written give nothing.
[[nodiscard]] std::vector<int64_t> numbers_of(const Communicator& comm);
[[nodiscard]] std::optional<Communicator> communicator_from(std::span<const int64_t> numbers);

}  // namespace lockstep::capture
