#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/readers/logged_run.hpp"

// What ProcessGroupNCCL's watchdog prints, by default, when a call times out.
namespace lockstep::formats {

struct WatchdogGroup {
    std::string name;
    std::string purpose;
    bool name_is_local = false;  // so other processes may mean other groups by it
};

struct WatchdogRecord {
    enum class Kind : uint8_t {
        timeout,  // describes a call, but names no group
        failure,  // names the group of a call
        signal,   // some rank has timed out, and this one says how far it has come
    };

    Kind kind = Kind::timeout;
    int32_t rank = unknown_rank;  // in the world
    int32_t group_rank = unknown_rank;
    std::optional<WatchdogGroup> group;
    std::optional<int64_t> time_s;  // within the year

    int64_t seq = no_seq;
    int64_t enqueued = no_seq;  // 0 if there was no call, and no_seq if the line does not say; likewise below
    int64_t completed = no_seq;
    int32_t signalled_by = unknown_rank;

    std::string operation;
    std::optional<int64_t> inputs;
    std::optional<int64_t> outputs;
    int64_t waited_ms = 0;
    std::vector<Site> stack;  // innermost first
};

class WatchdogLog {
public:
    // Returns whether the line held anything of this format.
    bool read_line(std::string_view line);
    void end_file();

    [[nodiscard]] bool empty() const { return records_.empty(); }
    [[nodiscard]] std::vector<WatchdogRecord> take_records() { return std::move(records_); }

private:
    void read_messages();
    bool read_stacks(std::string_view line);
    bool read_frames(std::string_view text);

    std::vector<WatchdogRecord> records_;
    std::string message_;  // without blanks, so that it does not matter where lines were wrapped
    int wrapped_lines_ = 0;
    std::map<int32_t, size_t> last_of_rank_;
    // The records that frames may still follow for, by the launcher's prefix; and the latest of them.
    std::map<std::string, size_t, std::less<>> open_stacks_;
    std::optional<size_t> latest_stack_;
};

// Adds the ranks, groups and calls that the records tell of to a run, which may be empty.
void add_watchdog_calls(LoggedRun& run, std::vector<WatchdogRecord> records);
// Adds only that the job failed, for a run whose calls are numbered in another way.
void add_watchdog_failure(LoggedRun& run, const std::vector<WatchdogRecord>& records);

}  // namespace lockstep::formats
