#pragma once

#include <array>
#include <memory>
#include <unordered_map>
#include <vector>

#include "capture/mpi/describe.hpp"
#include "capture/mpi/handles.hpp"
#include "capture/mpi/repair.hpp"

namespace lockstep::capture {

// All that is worked out once for a call that a thread repeats.
struct Plan : std::enable_shared_from_this<Plan> {
    PreparedPtr prepared;
    bool needs_extras = false;  // a guard, a repair or a payload
    bool guarded = false;
    uint64_t digest = 0;
    const Repair* repair = nullptr;
    CommunicatorPtr comm;  // null for a local call and for MPI_COMM_NULL
    Description description;
};

// The raw arguments of a call without count vectors, but for its addresses.
struct RawCall {
    uint64_t site = 0;
    const Hook* hook = nullptr;
    uint64_t epoch = 0;
    int64_t send_count = 0;
    int64_t recv_count = 0;
    MPI_Datatype send_type{};
    MPI_Datatype recv_type{};
    MPI_Op op{};
    MPI_Comm comm{};
    int root = 0;
    bool operator==(const RawCall&) const = default;
};

struct RecentCall {
    RawCall raw;
    Addresses addresses;
    Plan* plan = nullptr;
};

struct PendingTarget {
    MPI_Request handle;
    Awaited target;
};

// Reused, so that a polling loop does not allocate.
struct CompletionScratch {
    std::vector<MPI_Request> handles;
    std::vector<PendingTarget> pending;
    std::vector<Awaited> targets;
};

struct GuardWatch;

struct MpiThread {
    Call current_call;  // the one that a fatal error would belong to
    uint32_t calls_in_progress = 0;
    std::shared_ptr<GuardWatch> guard_watch;

    // Two levels: by raw arguments, which takes a few comparisons, and by fingerprint.
    std::array<RecentCall, 256> recent;
    std::unordered_map<uint64_t, std::shared_ptr<Plan>> plans;

    // For point-to-point calls.
    MPI_Comm last_handle{};
    uint64_t last_epoch = 0;
    CommunicatorPtr last_comm;
    CompletionScratch completion_scratch;
};

[[nodiscard]] MpiThread& start_mpi_thread(Thread& thread);
[[nodiscard]] inline MpiThread& mpi_thread(const Invocation& invocation) {
    return invocation.thread->mpi != nullptr ? *invocation.thread->mpi : start_mpi_thread(*invocation.thread);
}

// A plan lasts while a call is in progress on the thread; keep shared_from_this() for longer.
[[nodiscard]] Plan& plan_for(const Invocation& invocation, CommunicatorPtr comm, Description description);
[[nodiscard]] Plan& plan_for(const Invocation& invocation, const Arguments& arguments);

}  // namespace lockstep::capture
