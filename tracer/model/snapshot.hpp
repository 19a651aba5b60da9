#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/ids.hpp"

// What a process was doing at a standstill or at its end. Stacks are whole, and their frames have roles.
namespace lockstep {

// Files hold these numbers, so a new one goes last.
enum class Activity : uint8_t { unknown, computing, sleeping, lock, disk, socket, other_wait };
constexpr Activity last_of(Activity) { return Activity::other_wait; }
// As SQL and JSON have them.
inline constexpr std::string_view activity_names[] = {"unknown", "computing", "sleeping",  "lock",
                                                      "disk",    "socket",    "other_wait"};
static_assert(std::size(activity_names) == static_cast<size_t>(last_of(Activity{})) + 1);
constexpr std::string_view name_of(Activity activity) { return activity_names[static_cast<size_t>(activity)]; }

// The latest samples of one thread.
struct ThreadStack {
    uint32_t thread = 0;  // as in CallContext; no_id for one that a library started for itself
    std::string name;
    Activity activity = Activity::unknown;
    StackId stack = no_id;  // of the last sample
    int32_t samples = 1;    // how many in a row had this path, so that the user's own code was at the same lines
    bool ran = false;       // it was given the processor between those, so it loops there and is not blocked
};

// What ended a process from within.
struct Failure {
    // Files hold these numbers, so a new one goes last.
    enum class Cause : uint8_t { crash, exception, mpi_error };

    Cause cause = Cause::crash;
    uint32_t thread = 0;
    int64_t time_ns = 0;
    std::string what;  // "SIGSEGV", "KeyError", "std::out_of_range" or "MPI_Cart_shift"; may be empty for MPI
    std::string text;  // the exception's, a failed assertion's or MPI's; empty after `lockstep strip`
    StackId stack = no_id;
    // The exception has not ended the process yet. It was on its way out, or being handled, when the thread made its
    // calls from `time_ns` on.
    bool unwinding = false;
};
constexpr Failure::Cause last_of(Failure::Cause) { return Failure::Cause::mpi_error; }
inline constexpr std::string_view cause_names[] = {"crash", "exception", "mpi_error"};
static_assert(std::size(cause_names) == static_cast<size_t>(last_of(Failure::Cause{})) + 1);
constexpr std::string_view name_of(Failure::Cause cause) { return cause_names[static_cast<size_t>(cause)]; }

// Times are like those of the process's calls.
struct Snapshot {
    int64_t time_ns = 0;               // of the last sample; a call that came later has outdated `threads`
    std::vector<ThreadStack> threads;  // the main thread first
    std::optional<Failure> failure;    // the first, unless the process got over it
};

}  // namespace lockstep
