#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "model/call_log.hpp"
#include "model/ids.hpp"
#include "model/number_set.hpp"

namespace lockstep {

// A composite is one call made of several MPI calls, its parts. It shows the communicator's next sequence number
// without using it up. Composites do not nest: only the outermost is recorded.
enum class Nesting : uint8_t { single, composite, part };
constexpr Nesting last_of(Nesting) { return Nesting::part; }

// All that a process's calls in a loop have in common.
struct CallContext {
    CommId comm = no_id;  // no_id for a local call, and for one on MPI_COMM_NULL or from outside the group
    uint32_t member = 0;  // the caller's index in Comm::members
    FingerprintId fingerprint = 0;
    SiteId site = no_id;
    StackId stack = no_id;
    LabelId label = no_id;
    uint32_t thread = 0;  // numbered by creation; the main thread is 0
    Nesting nesting = Nesting::single;

    bool operator==(const CallContext&) const = default;
};

enum class ErrorClass : uint8_t { none, truncated, argument, op, comm, other };
constexpr ErrorClass last_of(ErrorClass) { return ErrorClass::other; }

struct CallError {
    ErrorClass error_class = ErrorClass::none;
    int32_t code = 0;  // the library's own
    std::string text;
};

// Checksums can be compared only if one method took them. Traces before format 4 have xxh3.
enum class ChecksumMethod : uint8_t { xxh3, strands };
constexpr ChecksumMethod last_of(ChecksumMethod) { return ChecksumMethod::strands; }

// Checksums are of the data in type-map order. A side with a block per peer has one checksum per peer.
struct Payload {
    std::vector<uint64_t> sent;      // taken at entry; none at a broadcast's receivers
    std::vector<uint64_t> received;  // taken at completion; none at a broadcast's root
    bool input_changed = false;      // a nonblocking call's input differed at completion
    bool input_has_nan = false;
    bool input_has_infinity = false;
    // Keys of the data itself, packed with peers' blocks end to end, for TraceFile::read_data; 0 where not kept.
    uint64_t input_key = 0;
    uint64_t output_key = 0;
    bool vectors_changed = false;  // a nonblocking call's counts, displacements or types differed at completion

    // Now and then, a checksum of the values of each of Subject::parameters, which should be equal on all ranks.
    std::vector<uint64_t> parameters;
    std::string non_finite_part;     // the parameter that holds the first NaN or infinity
    bool overflow_expected = false;  // the program scales its gradients, and looks for overflows itself
    ChecksumMethod method = ChecksumMethod::xxh3;
    bool incomplete = false;  // a device has yet to deliver some of this, which may be after the call's exit
    // The input's NaNs and infinities, in elements of the packed data. With a count of 0, neither is known.
    static constexpr int64_t not_counted = -1;  // only the first is
    int64_t first_non_finite = 0;
    int64_t non_finite_count = 0;
    std::vector<int64_t> index_in_part;  // of that first one, in non_finite_part; empty if unknown
    uint64_t changed_input_key = 0;      // as input_key, for the input at completion if it had changed
};

// What only some calls have.
struct CallDetail {
    std::optional<CallError> error;  // also one that a fatal error handler ended the process for
    std::optional<Payload> payload;
    std::optional<int64_t> wait_ns;  // when the Wait or Test that completed a nonblocking call began
    // A call that was followed onto its device has the host's return here, and the device's finish as its exit.
    std::optional<int64_t> returned_ns;
    std::optional<int64_t> started_ns;
};

enum class WaitKind : uint8_t { receive, send, collective };
constexpr WaitKind last_of(WaitKind) { return WaitKind::collective; }

struct WaitTarget {
    WaitKind kind = WaitKind::receive;
    int32_t peer = unknown_rank;  // a world rank; unknown for MPI_ANY_SOURCE
    int32_t tag = -1;             // -1 for MPI_ANY_TAG
    CommId comm = no_id;
    CallIndex call = no_id;  // the nonblocking collective
};

// High numbers share the last bit with threads that have none.
inline constexpr uint32_t threads_with_own_bit = 63;
[[nodiscard]] constexpr uint64_t thread_bit(uint32_t thread) {
    return uint64_t{1} << (thread < threads_with_own_bit ? thread : threads_with_own_bit);
}

// The point-to-point call or Wait that a thread was in when last seen.
struct Wait {
    std::string function;  // "Recv", "Waitall"
    uint32_t thread = 0;
    SiteId site = no_id;
    int64_t since_ns = 0;
    bool any = false;         // one target is enough
    bool incomplete = false;  // it also waits for things that are not listed
    std::vector<WaitTarget> targets;
    StackId stack = no_id;
};

enum class EndKind : uint8_t {
    running,
    exited,   // code is the exit status
    aborted,  // by MPI_Abort, with its code, or by a fatal error handler
    crashed,  // code is the signal: SIGSEGV, SIGBUS, SIGFPE, SIGILL or SIGABRT
    killed,   // from outside; code is the signal, or 0 if the process just vanished
    guard,    // stopped by the guard
    unknown,  // an imported log just ends
};
constexpr EndKind last_of(EndKind) { return EndKind::unknown; }

struct Ending {
    EndKind kind = EndKind::running;
    int32_t code = 0;
};

enum class GapKind : uint8_t {
    untraced,         // some calls may be missing, so a rank that lacks one proves nothing
    history_dropped,  // the oldest calls went to stay within the size cap
    cut_short,        // the process went on after its record ends
    detail,           // all calls are there, but something about them is not
};
constexpr GapKind last_of(GapKind) { return GapKind::detail; }

// Something that a trace does not show. The text is a full sentence that says why and what to do.
struct Gap {
    GapKind kind = GapKind::untraced;
    std::string text;
    bool operator==(const Gap&) const = default;
};

struct Step {
    int64_t time_ns = 0;
    CallIndex next_call = 0;
};

// The calls from this one on belong to one step, until the next such run.
struct StepRun {
    CallIndex first_call = 0;
    std::optional<int64_t> step;
};

// Files hold these numbers, so a new kind goes last.
enum class ObservationKind : uint8_t {
    // It began to make a PyTorch group, as a member or not. The name tells default groups apart. The numbers are the
    // group's among those, the process's rank in the default group, and a first rank, step and count for each run of
    // members.
    group_made,
    // A backward pass has ended, and DDP still waits for the gradients of the named parameters, if any.
    no_gradient,
};
constexpr ObservationKind last_of(ObservationKind) { return ObservationKind::no_gradient; }

// Something that a process did between its calls, and that takes no place among them.
struct Observation {
    ObservationKind kind = ObservationKind::group_made;
    int64_t ordinal = 0;  // among the process's observations of this kind
    int64_t time_ns = 0;
    CallNumber next_call = 0;
    SiteId site = no_id;
    StackId stack = no_id;
    std::vector<std::string> names;
    std::vector<int64_t> numbers;
};

struct Snapshot;
struct TimeSpent;

// Times count from Trace::start_unix_ns, on the clock of the process's host.
struct Process {
    int32_t world = 0;
    int32_t rank = 0;
    int32_t world_size = 0;
    int64_t pid = 0;
    std::string host;
    uint64_t clock = 0;  // processes with the same value read the same clock
    std::string program;
    std::string library;  // "Open MPI 4.1.4"
    std::string visible_devices;
    bool imported = false;      // from another tool's log, which may have been saved at any moment
    bool exits_known = true;    // false where the source shows entries only
    bool times_known = true;    // false where times only give the order
    bool threads_call = false;  // the library lets several threads call at once (MPI_THREAD_MULTIPLE)
    uint64_t busy_threads = 0;  // under MPI_THREAD_MULTIPLE, the thread_bit of each that was running when last seen

    Ending ending;
    int64_t last_seen_ns = 0;  // the end, or the last sign of life

    std::vector<CallContext> contexts;
    CallLog calls;
    std::unordered_map<CallIndex, CallDetail> details;
    std::vector<Wait> waits;
    std::vector<Step> steps;
    std::vector<StepRun> step_runs;         // empty if the process has ended no step
    std::vector<Observation> observations;  // the latest of each kind, whichever calls are in memory
    std::vector<Gap> gaps;
    std::shared_ptr<const Snapshot> snapshot;     // null if none was taken
    std::shared_ptr<const TimeSpent> time_spent;  // null if the process has kept no sums

    // `calls` may be an excerpt. Then these say which calls it holds, and how many more there are.
    NumberSet numbers;           // empty where each call's number is its index
    int64_t calls_left_out = 0;  // still in the file
    int64_t calls_dropped = 0;   // once in the file, and gone for the size cap
    // Ascending. Before each of these calls, some others are missing that nobody has compared, such as those that the
    // spool overwrote before it was folded. The index past the last call may be among them.
    std::vector<CallIndex> losses;

    [[nodiscard]] CallNumber number_of(CallIndex call) const { return numbers.empty() ? call : numbers.at(call); }
    // no_id if the call is not in memory.
    [[nodiscard]] CallIndex index_of(CallNumber number) const {
        if (numbers.empty()) return number >= 0 && number < calls.size() ? static_cast<CallIndex>(number) : no_id;
        return numbers.contains(number) ? static_cast<CallIndex>(numbers.count_below(number)) : no_id;
    }
    // The first call in memory with at least this number; calls.size() if there is none.
    [[nodiscard]] CallIndex first_call_from(CallNumber number) const {
        return static_cast<CallIndex>(numbers.empty() ? std::clamp<int64_t>(number, 0, calls.size())
                                                      : numbers.count_below(number));
    }
    [[nodiscard]] const CallContext& context_of(CallIndex call) const { return contexts[calls.context(call)]; }
};

}  // namespace lockstep
