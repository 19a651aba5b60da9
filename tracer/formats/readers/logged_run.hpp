#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "model/trace_builder.hpp"

namespace lockstep::formats {

// The different things that calls in a log say, each stored once.
class Descriptions {
public:
    using Id = uint32_t;

    // Looks at the fingerprint, the stack and the thread.
    Id add(CallDescription description);
    [[nodiscard]] const CallDescription& operator[](Id id) const { return all_[id]; }

private:
    std::vector<CallDescription> all_;
    std::unordered_map<uint64_t, Id> ids_;
};

struct LoggedCall {
    uint32_t group = 0;  // in LoggedRun::groups
    Descriptions::Id description = 0;
    int64_t seq = 0;
    int64_t enter_unix_ns = 0;  // 0 where the log does not say; likewise below
    int64_t exit_unix_ns = 0;
};

struct LoggedRank {
    Process process;  // only what the log tells: host, pid, library, exits_known and gaps
    std::vector<LoggedCall> calls;
};

struct LoggedGroup {
    std::string name;
    std::vector<int32_t> ranks;  // world ranks, by rank in the group; unknown_rank where the log does not say
};

// What a reader makes of its files.
struct LoggedRun {
    std::string source;
    CommKind kind = CommKind::torch_group;
    int32_t world_size = 0;
    std::map<int32_t, LoggedRank> ranks;
    std::vector<LoggedGroup> groups;
    Descriptions descriptions;
    std::vector<Gap> gaps;
    std::vector<std::string> notes;

    // Throws LimitExceeded.
    uint32_t add_group(std::string name, std::vector<int32_t> members);
    // Holds one rank's calls on a group whose other members are unknown, so that they are compared with nothing.
    uint32_t add_unmatched_group(const std::string& name, int32_t rank);
    [[nodiscard]] std::vector<int32_t> all_ranks() const;

private:
    size_t members_ = 0;
};

// Calls that say the same, as a log's ranks do when they agree, give the same digest.
[[nodiscard]] uint64_t extended_digest(uint64_t digest, int64_t seq, Descriptions::Id description);

// Numbers must rise within each rank's calls on a group.
[[nodiscard]] Trace build_trace(LoggedRun run);

}  // namespace lockstep::formats
