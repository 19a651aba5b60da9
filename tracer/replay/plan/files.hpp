#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "replay/plan/plan.hpp"
#include "replay/replay.hpp"

// A replay has a folder that all its ranks can reach. It holds the plan, its data, and a logbook for each rank: a
// Status and then the rank's Reports. Whatever ends a rank, its logbook tells how far it got.
namespace lockstep::replay {

[[nodiscard]] std::string logbook_path(const std::string& folder, int32_t rank);
// What a rank under torch writes to its standard error.
[[nodiscard]] std::string errors_path(const std::string& folder, int32_t rank);
// `lockstep replay` keeps changing this file. When it stops changing, that program is dead and the ranks exit.
[[nodiscard]] std::string pulse_path(const std::string& folder);

void write_plan(const std::string& folder, const Plan& plan);
[[nodiscard]] Plan read_plan(const std::string& folder);

enum class Phase : uint8_t {
    absent,
    working,     // on its own data
    setting_up,  // making communicators
    in_call,
    done,
    gave_up,  // for a reason of its own, which is in `message`
};

enum class DeviceUse : uint8_t { none, no_gpu, staged, direct };

// Stored as it lies in memory, because signal handlers overwrite single fields in the file.
struct Status {
    Phase phase = Phase::absent;
    DeviceUse device_use = DeviceUse::none;
    bool exited = false;  // the library ended the process
    int32_t signal = 0;   // the one that it crashed with
    uint32_t step = 0;    // in its script
    uint64_t progress = 0;
    int64_t calls_done = 0;
    int64_t messages_done = 0;
    int64_t calls_failed = 0;
    int64_t calls_like_recorded = 0;
    int64_t calls_unlike_recorded = 0;
    std::array<char, 256> message{};  // usually the name of the MPI library
};

// What came of one call. The rank leaves the origin, the name and the arguments for `lockstep replay` to fill in.
struct Report {
    Step step;
    CallResult result;
};

struct Logbook {
    Status status;
    std::vector<Report> reports;
};

// The bytes that add a report to a logbook.
[[nodiscard]] std::string logbook_entry(const Report& report);
// A logbook that does not exist yet is that of an absent rank.
[[nodiscard]] Logbook read_logbook(const std::string& folder, int32_t rank);

}  // namespace lockstep::replay
