#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/snapshot.hpp"
#include "spool/call_site.hpp"
#include "spool/file.hpp"

// A process's stacks. They lie between the spool's header and its log, and are overwritten, so a job that hangs for
// days loses none of its calls to them. Times are on the process's monotonic clock.
namespace lockstep::spool {

// Innermost first. A native frame's address is that of a return, so one past an instruction that was interrupted.
using RawStack = std::vector<Frame>;

// Samples in a row that found a thread with the very same stack.
struct Sighting {
    RawStack stack;
    int32_t samples = 1;
    bool ran = false;  // between the last few of them
};

struct SampledThread {
    uint32_t thread = 0;
    std::string name;
    Activity activity = Activity::unknown;
    std::vector<Sighting> sightings;  // the latest first
};

struct Samples {
    int64_t time_ns = 0;
    std::vector<SampledThread> threads;  // those that matter most first
};

struct RawFailure {
    lockstep::Failure facts;  // without a stack
    bool mangled = false;     // `what` is the name of a C++ type, as the compiler writes it
    RawStack stack;
};

// Where in the file they lie: three slots of equal size. Samples take turns in two, so SIGKILL leaves one whole.
struct SnapshotArea {
    uint64_t start_byte = 0;
    uint64_t slot_bytes = 0;  // 0 for a spool without stacks

    [[nodiscard]] uint64_t end_byte() const { return start_byte + 3 * slot_bytes; }

    // These leave out what does not fit, and do nothing if the file cannot be written.
    void write(int descriptor, uint64_t serial, Samples samples) const;
    void write(int descriptor, RawFailure failure) const;
    // Safe in a signal handler.
    void clear_failure(int descriptor) const noexcept;

    // Changes with every write, and is 0 before the first.
    [[nodiscard]] uint64_t stamp(const File& file) const;
    struct Content {
        std::optional<Samples> samples;
        std::optional<RawFailure> failure;
        bool whole = true;  // false if some part was being written, or is damaged
    };
    [[nodiscard]] Content read(const File& file) const;
};

}  // namespace lockstep::spool
