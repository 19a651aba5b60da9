#pragma once

#include <array>
#include <memory>
#include <unordered_map>
#include <utility>
#include <vector>

#include "capture/mpi/describe.hpp"
#include "capture/mpi/handles.hpp"
#include "capture/mpi/repair.hpp"

namespace lockstep::capture {

// All that is worked out once for a call that a thread repeats.
struct KnownCall : std::enable_shared_from_this<KnownCall> {
    PreparedPtr prepared;
    bool plain = false;  // it blocks, and needs no conversion, repair or payload
    bool guarded = false;
    uint64_t digest = 0;
    const Repair* repair = nullptr;
    MpiCommPtr comm;  // null for a local call and for MPI_COMM_NULL
    Description description;
};

// Stands for the arrays that an outer layer has described, and is 0 without any.
[[nodiscard]] inline uint64_t outer_arrays(const Thread& thread) {
    if (thread.composite_depth > 0) return 0;
    const auto identity = [](const Array* array) { return array != nullptr ? array->identity : 0; };
    return identity(thread.outer.send) * 0x9e3779b97f4a7c15 + identity(thread.outer.recv);
}

// The raw arguments of a call without count vectors, but for its addresses.
struct RawCall {
    uint64_t site = 0;
    const Hook* hook = nullptr;
    uint64_t epoch = 0;
    uint64_t arrays = 0;
    int64_t send_count = 0;
    int64_t recv_count = 0;
    MPI_Datatype send_type{};
    MPI_Datatype recv_type{};
    MPI_Op op{};
    MPI_Comm comm{};
    int root = 0;

    RawCall() = default;
    RawCall(const Invocation& invocation, const Arguments& arguments)
        : site{invocation.site},
          hook{invocation.hook},
          epoch{handle_epoch.load(std::memory_order_relaxed)},
          arrays{outer_arrays(*invocation.thread)},
          send_count{arguments.send.count},
          recv_count{arguments.recv.count},
          send_type{arguments.send.type},
          recv_type{arguments.recv.type},
          op{arguments.op},
          comm{arguments.comm},
          root{arguments.root} {}

    [[gnu::always_inline]] bool operator==(const RawCall&) const = default;
    [[nodiscard]] uint8_t slot() const {
        const uint64_t mixed = site + arrays + to_word(comm) + (send_count << 12) + (to_word(root) << 32);
        return (mixed * 0x9e3779b97f4a7c15) >> 56;
    }
};

struct RecentCall {
    RawCall raw;
    Addresses addresses;
    KnownCall* known_call = nullptr;

    // Whether the same arguments, with their buffers elsewhere, give the same fingerprint.
    [[nodiscard]] bool holds_at(Addresses at) const;
};

// What a Wait waits for. The two lists go side by side.
struct PendingTargets {
    struct Source {
        MPI_Request handle{};
        uint32_t index = 0;  // among the requests of the call
        bool can_be_polled = true;
    };
    std::vector<Awaited> targets;
    std::vector<Source> sources;
};

// Reused, so that a polling loop does not allocate.
struct CompletionScratch {
    std::vector<MPI_Request> handles;
    std::vector<MPI_Status> statuses;
    PendingTargets pending;
};

struct GuardWatch;
struct KnownMessages;

struct MpiThread {
    uint64_t current_call = Call{}.index;  // the one that a fatal error would belong to
    uint32_t calls_in_progress = 0;
    std::shared_ptr<GuardWatch> guard_watch;

    // Two levels: by raw arguments, which takes a few comparisons, and by fingerprint.
    std::array<RecentCall, 256> recent;
    std::unordered_map<uint64_t, std::shared_ptr<KnownCall>> known_calls;

    std::shared_ptr<KnownMessages> messages;
    // A callback inside a Wait may complete requests too, so each depth has its own.
    std::vector<std::unique_ptr<CompletionScratch>> completion_scratch;
    size_t completion_depth = 0;
};

// While one exists, a fatal error belongs to this call or message, and what the thread knows of calls stays in place.
class InCall {
public:
    InCall(MpiThread& thread, Call call)
        : thread_{thread}, outer_call_{std::exchange(thread.current_call, call.index)} {
        ++thread_.calls_in_progress;
    }
    ~InCall() {
        thread_.current_call = outer_call_;
        --thread_.calls_in_progress;
    }
    InCall(const InCall&) = delete;
    InCall& operator=(const InCall&) = delete;

    [[nodiscard]] MpiThread& thread() const { return thread_; }

private:
    MpiThread& thread_;
    uint64_t outer_call_;
};

[[nodiscard]] MpiThread& start_mpi_thread(Thread& thread);
[[nodiscard]] inline MpiThread& mpi_thread(const Invocation& invocation) {
    return invocation.thread->mpi != nullptr ? *invocation.thread->mpi : start_mpi_thread(*invocation.thread);
}

// A known call lasts while a call is in progress on the thread; keep shared_from_this() for longer.
[[nodiscard]] KnownCall& known_call_for(const Invocation& invocation, MpiCommPtr comm, Description description);
[[nodiscard]] KnownCall& known_call_for(const Invocation& invocation, const Arguments& arguments);

// How many unfinished collectives a new call's buffers must be compared with.
inline std::atomic<size_t> unfinished_collectives = 0;
[[nodiscard]] bool overlaps_unfinished_collective(const Description& call, Addresses at);
[[nodiscard]] inline bool overlaps_pending(const Description& call, Addresses at) {
    return unfinished_collectives.load(std::memory_order_relaxed) > 0 && overlaps_unfinished_collective(call, at);
}

// The known call of a call that the thread has made before, or null. This is the usual path.
[[nodiscard, gnu::always_inline]] inline KnownCall* repeated_call(const Invocation& invocation,
                                                                  const Arguments& arguments) {
    const Thread& thread = *invocation.thread;
    if (thread.mpi == nullptr || thread.has_annotated_arrays) return nullptr;
    const RawCall raw{invocation, arguments};
    const Addresses at{arguments.send.address, arguments.recv.address};
    const RecentCall& recent = thread.mpi->recent[raw.slot()];
    const bool repeats = recent.raw == raw && (recent.addresses == at || recent.holds_at(at)) &&
                         !overlaps_pending(recent.known_call->description, at);
    return repeats ? recent.known_call : nullptr;
}

}  // namespace lockstep::capture
