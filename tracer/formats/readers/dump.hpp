#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "formats/readers/document.hpp"
#include "formats/readers/logged_run.hpp"

// PyTorch's Flight Recorder writes one dump per rank.
namespace lockstep::formats {

struct DumpGroup {
    std::string name;  // empty in the oldest dumps, and in those made under TORCH_DISTRIBUTED_DEBUG=DETAIL
    std::string purpose;
    int64_t local_id = 0;
    std::shared_ptr<const std::vector<int32_t>> ranks;  // null unless the dump lists them
    int32_t least_size = 0;                             // as the results of gathers show
    bool has_calls = false;
    bool only_gathers_integers = true;
    std::vector<int64_t> seqs_of_sends;  // collectives' numbers that batches of sends and receives used up
    bool has_entries = false;
    bool has_sends = false;
};

// The numbers of a group's latest calls, which may be those of sends.
struct DumpStatus {
    int64_t enqueued = 0;
    int64_t completed = 0;
};

// Peers are ranks in the group, and the targets' comms are the dump's groups.
struct DumpTransfer {
    LoggedTransfer transfer;
    uint32_t group = 0;
    size_t calls_before = 0;
    bool timed_out = false;
};

// Its group is one of the dump's.
struct DumpMessage {
    LoggedMessage message;
    std::optional<int64_t> own_rank;  // in the group, where the entry says
};

struct Dump {
    std::string path;
    std::string library;
    std::vector<DumpGroup> groups;
    std::vector<LoggedCall> calls;        // their groups are those above
    std::set<size_t> retired_calls;       // that the watchdog let go of before they had finished
    std::vector<DumpTransfer> transfers;  // those that had not finished, the oldest first
    std::vector<DumpMessage> messages;
    std::map<int64_t, DumpStatus> statuses;  // by the group's local id
    std::map<int64_t, int64_t> times_by_record;
    int64_t unreadable_entries = 0;
    bool is_excerpt = false;  // though its entries' numbers do not show that
    bool has_frames = false;
    bool completions_known = false;

    [[nodiscard]] int64_t first_record() const { return times_by_record.empty() ? 0 : times_by_record.begin()->first; }
    [[nodiscard]] int64_t last_record() const { return times_by_record.empty() ? -1 : times_by_record.rbegin()->first; }
    // The ring buffer drops the oldest entries, and a dump may be asked for the unfinished ones alone.
    [[nodiscard]] bool is_whole() const {
        return !is_excerpt && first_record() == 0 && last_record() == std::ssize(times_by_record) - 1 &&
               unreadable_entries == 0;
    }
};

struct Dumps {
    std::vector<Dump> all;
    Descriptions descriptions;
    std::map<std::string, std::shared_ptr<const std::vector<int32_t>>, std::less<>> rank_lists;

    // Throws Error if the document is no dump.
    void add(const std::string& path, const Document& document);
    [[nodiscard]] bool show_calls() const;
};

// Each dump's rank, from its path: a dump does not hold it. Empty if the paths do not tell.
[[nodiscard]] std::vector<int32_t> ranks_from_paths(const std::vector<std::string>& paths);

// Throws Error.
[[nodiscard]] LoggedRun match_dumps(Dumps dumps);

}  // namespace lockstep::formats
