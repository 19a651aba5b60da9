#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "viewer/state/session.hpp"

// What the Playback view shows.
namespace lockstep::viewer {

enum class Activity : uint8_t { working, waiting, transferring, blocked, ended };
inline constexpr std::string_view activity_names[] = {"between calls", "waiting", "transferring", "in messages",
                                                      "ended"};

// Where a process stands at one time.
struct Moment {
    ProcessId process = no_id;
    Activity activity = Activity::working;
    CallRef call;  // the one that it is in, else its last one; false before its first
    int64_t since_ns = 0;
    // The wait for messages that it is in, or has been in since that call. An open one never ended.
    const Blocked* wait = nullptr;
    const Wait* open_wait = nullptr;
};

// The shown processes in rank order. Of very many, it is an even sample with the suspects and the selected one.
struct Cast {
    explicit Cast(const Session& session);

    std::vector<ProcessId> processes;
    size_t stride = 1;
};

// At the playhead.
[[nodiscard]] std::vector<Moment> moments_of(const Session& session, const Cast& cast);
// The nearest time after or before the playhead at which one of the cast enters or leaves a call or a wait.
[[nodiscard]] int64_t next_change_ns(const Session& session, int direction);

}  // namespace lockstep::viewer
