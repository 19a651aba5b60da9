#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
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
    int64_t started_unix_ns = 0;
    bool queued = false;  // on a device that had not finished it
};

inline constexpr int64_t at_some_time = 1;  // the exit of a call that has finished, where the log does not say when

// Sends and receives, launched as one, that had not finished. Their targets' comms are the run's groups.
struct LoggedTransfer {
    Descriptions::Id description = 0;  // for its stack
    int64_t enter_unix_ns = 0;
    std::vector<WaitTarget> targets;
};

// A send or a receive. Its description has only its own side.
struct LoggedMessage {
    uint32_t group = 0;
    Descriptions::Id description = 0;
    int32_t peer = 0;  // a rank in the group
    size_t calls_before = 0;
    int64_t enter_unix_ns = 0;
    int64_t exit_unix_ns = 0;  // 0 unless it is known to have finished
};

struct LoggedRank {
    Process process;  // only what the log tells: host, pid, library, exits_known and gaps
    std::vector<LoggedCall> calls;
    std::vector<LoggedMessage> messages;
    bool has_all_messages = false;                             // from its very first, without which none can be paired
    std::map<std::pair<uint32_t, int64_t>, CallError> errors;  // by group and number
    std::optional<LoggedTransfer> transfer;                    // if the rank stood there, and not at a collective
    std::string failure;                                       // PyTorch's word that the job had failed
    bool failed_of_mismatch = false;                           // else of a timeout
    int64_t waited_ns = 0;                                     // where it stood, until it gave up
    // Set where the log tells of only some of the rank's groups. It is not missed on the others.
    std::optional<std::set<uint32_t>> only_groups;
};

struct LoggedGroup {
    std::string name;
    std::vector<int32_t> ranks;  // world ranks, by rank in the group; unknown_rank where the log does not say
    std::string torch_name;      // what PyTorch calls it on all members, if known
    bool renumbered = false;     // its calls no longer have PyTorch's numbers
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
    // One that PyTorch knows by this name. The purpose is its "desc".
    uint32_t add_torch_group(const std::string& torch_name, const std::string& purpose, std::vector<int32_t> members);
    [[nodiscard]] std::vector<int32_t> all_ranks() const;

private:
    size_t members_ = 0;
};

// Calls that say the same, as a log's ranks do when they agree, give the same digest.
[[nodiscard]] uint64_t extended_digest(uint64_t digest, int64_t seq, Descriptions::Id description);

// Numbers must rise within each rank's calls on a group.
[[nodiscard]] Trace build_trace(LoggedRun run);

}  // namespace lockstep::formats
