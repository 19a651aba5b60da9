#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "formats/readers/watchdog_log.hpp"

namespace lockstep::formats {

// All that the watchdog's lines say of one rank on one group.
struct WatchdogStanding {
    int32_t rank = 0;
    int32_t group_rank = 0;
    std::optional<WatchdogGroup> group;
    WatchdogRecord cause;  // of the first call that failed, with all that is known of it; else the dump signal
    int64_t completed = no_seq;
    int64_t enqueued = no_seq;
    bool in_doubt = false;  // several processes printed under this rank

    [[nodiscard]] bool timed_out() const { return cause.kind != WatchdogRecord::Kind::signal; }
    [[nodiscard]] bool is_at_transfer() const;
    [[nodiscard]] bool tells_of_collectives() const { return completed >= 0 && enqueued >= completed; }
    // Equal where the lines take the group for the same.
    [[nodiscard]] std::string group_key() const;
    // Of the group, as the sizes of a gather show.
    [[nodiscard]] int32_t least_size() const;
};

[[nodiscard]] std::vector<WatchdogStanding> standings_in(std::vector<WatchdogRecord> records, std::vector<Gap>& gaps);

}  // namespace lockstep::formats
