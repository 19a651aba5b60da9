#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <vector>

#include "capture/front/process_recorder.hpp"
#include "capture/nccl/gpu_clock.hpp"
#include "capture/nccl/messages.hpp"
#include "capture/nccl/nccl_abi.hpp"

namespace lockstep::nccl {

// Names a call, a launch or a communicator. None is used twice, so an event that comes too late finds nothing.
using Id = uint64_t;
[[nodiscard]] Id new_id();

// A send or receive on its way that is no part of a recorded call.
struct Transfer {
    Direction direction = Direction::receive;
    int32_t peer = unknown_rank;  // as in capture::Awaited
    uint32_t thread = 0;
    spool::CallSitePtr call_site;
    PostedMessage message;  // false for a replay, and where nobody records it
};
[[nodiscard]] Transfer transfer_of(PostedMessage message);

// Follows calls from the host's return to the end of their kernels, and tells the recorder. Any thread may call it.
//
// NCCL makes a call into launches, and reports the start and stop of a launch on each of its channels. Some calls get
// no launch. So a call is recorded as queued only once it has one, and otherwise ends where the host returned.
class Progress {
public:
    [[nodiscard]] Id track(capture::Call call);
    // If `launch_may_follow`, a call that has no launch yet waits a moment for one.
    void returned(Id call, int64_t time_ns, bool launch_may_follow);
    // The result names the message as the others here name a call, until its launch. It is 0 if none will report.
    [[nodiscard]] Id expect_message(const PostedMessage& message);
    // Nothing more is to be heard of the call.
    void failed(Id call);

    // For launches that do not name their call. The signature is a hash of what both know.
    void expect_launch(Id call, uint64_t signature, const Comm* handle);
    // The oldest such call, or 0.
    [[nodiscard]] Id take_expected(Id comm, uint64_t signature);
    // The plugin and the hooks know a communicator by different names, and meet only in its calls.
    void note_handle(Id comm, const Comm* handle);
    [[nodiscard]] Id comm_with(const Comm* handle);

    // `channels` is 0 if NCCL does not say. The result is 0 if the call is over.
    [[nodiscard]] Id launch(Id comm, Id call, int channels);
    [[nodiscard]] Id launch(Id comm, Transfer transfer, int channels);
    void channel_started(Id launch, uint64_t gpu_ns);
    void channel_stopped(Id launch, uint64_t gpu_ns);

    // These end the communicator's unfinished calls and messages with an error. Abort before NCCL does, which lets
    // stuck kernels end.
    void abort(const Comm* handle);
    void close(Id comm);

    // Call it a few times a second.
    void look() noexcept;
    // A program may abort or exit as soon as it has synchronised its stream, and so before NCCL has reported. This
    // waits a moment for the reports on one communicator, or on all. It is safe in a signal handler.
    void await_reports(std::optional<Id> comm = std::nullopt) noexcept;
    // Ends what is only waited for.
    void before_exit();

private:
    struct TrackedCall {
        capture::Call call;
        int64_t tracked_ns = 0;
        std::optional<int64_t> returned_ns;
        std::optional<int64_t> started_ns;
        int64_t finished_ns = 0;
        int64_t launch_due_ns = 0;
        int launches = 0;
        int running = 0;
        bool told_queued = false;
        bool told_started = false;
    };
    struct Launch {
        Id comm = 0;
        Id call = 0;  // 0 for a message
        int64_t earliest_ns = 0;
        int channels = 0;
        int started = 0;
        int stopped = 0;
        Transfer transfer;
    };
    struct Expected {
        Id call = 0;
        uint64_t signature = 0;
        const Comm* handle = nullptr;
    };
    struct CommState {
        const Comm* handle = nullptr;
        GpuClock clock;
    };

    void tell_recorder(Id id, int64_t now_ns);
    void stop_waiting_for_launches(int64_t now_ns);
    void abandon(Id comm);
    [[nodiscard]] Id add_launch(Id comm, Transfer transfer, int channels);
    void show_stuck_messages(int64_t now_ns);
    void show_wait_for_stuck_messages();

    std::mutex mutex_;
    std::unordered_map<Id, TrackedCall> calls_;
    std::unordered_map<Id, PostedMessage> unlaunched_messages_;
    std::map<Id, Launch> launches_;  // oldest first
    std::unordered_map<Id, CommState> comms_;
    std::vector<Expected> expected_;
    std::vector<Id> awaiting_launch_;
    std::vector<Id> stuck_messages_;
    bool gave_up_messages_ = false;  // those were aborted, and the host has launched nothing since
    spool::WaitSlot* wait_slot_ = nullptr;
};

// A forked child gets a new one.
[[nodiscard]] Progress& progress();

}  // namespace lockstep::nccl
