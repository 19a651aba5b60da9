#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "formats/readers/detail_log.hpp"

namespace lockstep::formats {

struct ChainedCall {
    int32_t group_rank = 0;
    int64_t seq = 0;
    Descriptions::Id description = 0;
    uint32_t error = no_id;  // in DetailRecords::errors, if the call was refused
    uint32_t chain = no_id;
};

// One rank's calls on what seems to be one group: they have the same rank in the group, and rising numbers.
struct Chain {
    int32_t rank = 0;
    int32_t group_rank = 0;
    uint32_t full_group = no_id;  // which of the groups of all ranks it belongs to, or no_id for a subgroup
    int64_t first_seq = no_seq;
    uint64_t digest = 0;
    bool certain = true;  // false if the rank has other subgroups that these calls may belong to
};

struct Chains {
    std::vector<Chain> all;
    uint32_t full_groups = 0;
};

using CallsByRank = std::map<int32_t, std::vector<ChainedCall>>;

// Sets each call's chain. The highest rank has its own number only in groups of all ranks, so its calls tell which of
// the other ranks' calls are on those.
[[nodiscard]] Chains chain_calls(CallsByRank& calls);

}  // namespace lockstep::formats
