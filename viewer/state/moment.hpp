#pragma once

#include <cstdint>
#include <string_view>

#include "viewer/state/timing.hpp"

namespace lockstep::viewer {

enum class Activity : uint8_t { working, waiting, transferring, ended };
inline constexpr std::string_view activity_names[] = {"between calls", "waiting", "transferring", "ended"};

// Where a process stands at one time.
struct Moment {
    Activity activity = Activity::working;
    CallRef call;  // the one that it is in, else its last one; false before its first
    int64_t since_ns = 0;
    CallIndex calls_entered = 0;
};

// `hint` is a guess at calls_entered, such as a neighbouring rank's.
[[nodiscard]] Moment moment_of(const Run& run, const Timing* timing, ProcessId process, int64_t time_ns,
                               CallIndex hint);

}  // namespace lockstep::viewer
