#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "formats/readers/logged_run.hpp"

namespace lockstep::formats {

// How far one rank had come on one group, as the watchdog counts: from 1, with 0 for no call.
struct GroupProgress {
    int32_t rank = 0;
    uint32_t group = 0;
    int64_t completed = 0;
    int64_t enqueued = 0;
    bool timed_out = false;                     // in the call after the completed one
    std::optional<Descriptions::Id> next_call;  // that call
};

// Adds the calls that these numbers prove and that the run lacks. Nothing else is known of them.
void add_progress(LoggedRun& run, std::span<const GroupProgress> all);

}  // namespace lockstep::formats
