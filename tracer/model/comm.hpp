#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "model/call_log.hpp"
#include "model/ids.hpp"

namespace lockstep {

// Everything with an order of collective calls of its own.
enum class CommKind : uint8_t {
    intra,
    inter,
    file,
    window,
    persistent_request,
    torch_group,
    nccl,
    process_set,
    replica_group
};
constexpr CommKind last_of(CommKind) { return CommKind::replica_group; }

// Ranks of the communicator in the order of the neighbour calls' blocks; unknown_rank for MPI_PROC_NULL.
struct Neighbors {
    std::vector<int32_t> sources;
    std::vector<int32_t> destinations;
};

struct Member {
    int32_t world_rank = unknown_rank;  // unknown if that rank left no record of joining
    ProcessId process = no_id;          // no_id likewise, and if its spool or log is missing
    std::shared_ptr<const Neighbors> neighbors;
    Lane calls;  // single calls and composites
    Lane parts;
};

struct Comm {
    int64_t number = 0;     // its comm_id in SQL, whichever other communicators are in memory; ascends with the CommId
    uint64_t identity = 0;  // the same on all ranks of a world
    int32_t world = 0;
    CommKind kind = CommKind::intra;
    std::string name;         // the user's, or one made up from its origin; never empty
    std::string description;  // what its framework says that it is for: "mesh_tp"
    // The call that made it. Comm_create_group has a parent but no number there: it is the new communicator's #0.
    CommId parent = no_id;
    int64_t parent_seq = no_seq;
    SiteId site = no_id;
    bool matchable = true;  // false if it reaches into another world or its identity is in doubt

    // By rank. An intercommunicator, or a persistent request on one, lists one group and then the other.
    std::vector<Member> members;
    int32_t first_group_size = 0;  // 0 unless there are two groups

    std::vector<int32_t> cartesian_dims;  // empty unless Cartesian
    std::vector<bool> cartesian_periods;

    // For people: "mesh_tp (pg_1)", or just the name.
    [[nodiscard]] std::string title() const { return description.empty() ? name : description + " (" + name + ")"; }
    [[nodiscard]] int32_t size() const { return static_cast<int32_t>(members.size()); }
};

}  // namespace lockstep
