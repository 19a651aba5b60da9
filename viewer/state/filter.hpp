#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "model/trace.hpp"

namespace lockstep::viewer {

using RankRanges = std::vector<std::pair<int32_t, int32_t>>;
// Reads "0-3,7". Throws Error.
[[nodiscard]] RankRanges parse_rank_ranges(std::string_view text);
[[nodiscard]] bool contains_ignoring_case(std::string_view text, std::string_view part);

// Which calls to show. Terms with the same key are alternatives, and different keys must all hold.
struct Filter {
    std::optional<int64_t> comm;  // its Comm::number
    RankRanges ranks;
    std::vector<std::string> comms, ops, sites, labels;
    std::vector<std::string> words;  // each must be in the communicator, operation, path or label

    // Reads `rank:0-3 comm:row op:allreduce site:halo.c label:"first step" word`. Throws Error.
    [[nodiscard]] static Filter parse(std::string_view text);
    // no_id for all together, which also holds in a part that lacks the chosen one.
    [[nodiscard]] CommId only_comm(const Trace& trace) const;
    bool operator==(const Filter&) const = default;
};

// A filter worked out for one trace.
class Sieve {
public:
    Sieve(const Trace& trace, const Filter& filter);

    [[nodiscard]] bool passes(const Process& process) const;
    [[nodiscard]] bool passes(const CallContext& context) const;

private:
    // A bit for each condition that a communicator, operation, frame, path or label meets.
    using Conditions = uint32_t;

    const Trace& trace_;
    RankRanges ranks_;
    Conditions wanted_ = 0;
    std::vector<Conditions> comms_, ops_, sites_, stacks_, labels_;
};

}  // namespace lockstep::viewer
