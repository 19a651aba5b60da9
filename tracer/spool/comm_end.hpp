#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/collectives.hpp"
#include "model/comm.hpp"
#include "spool/call_site.hpp"

namespace lockstep::spool {

// One rank's end of a communicator.
struct CommEnd {
    uint64_t identity = 0;  // the same on all members
    CommKind kind = CommKind::intra;
    std::string name;  // if empty, the fold makes one up
    int32_t member = 0;
    int32_t size = 1;
    int32_t first_group_size = 0;
    std::vector<int32_t> world_ranks;  // of all members; may be empty, since the fold can rebuild it
    std::optional<uint64_t> parent;    // its identity
    int64_t parent_seq = no_seq;
    Op made_by = Op::unknown;  // the constructor, where known; it goes into a made-up name
    CallSitePtr made_at;
    bool matchable = true;
    std::shared_ptr<const Neighbors> neighbors;
    std::vector<int32_t> cartesian_dims;
    std::vector<bool> cartesian_periods;
    std::string description;
};
// From Writer::open_comm_end. The comm end closes with its last reference.
using CommEndPtr = std::shared_ptr<CommEnd>;

}  // namespace lockstep::spool
