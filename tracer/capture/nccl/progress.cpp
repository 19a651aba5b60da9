#include "capture/nccl/progress.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>

#include "capture/nccl/per_process.hpp"
#include "spool/clock.hpp"

namespace lockstep::nccl {
namespace {

using capture::recorder;
using spool::monotonic_ns;

// NCCL's own threads launch within microseconds, unless they have connections to make first.
constexpr int64_t longest_wait_for_launch_ns = 1'000'000'000;
// The thread that reports polls without a pause, but may have lost its core.
constexpr int64_t longest_wait_for_reports_ns = 250'000'000;
constexpr int64_t shortest_stuck_message_ns = 500'000'000;

bool comes_true_soon(const auto& condition) {
    for (const int64_t deadline_ns = monotonic_ns() + longest_wait_for_reports_ns; !condition(); usleep(500)) {
        if (monotonic_ns() >= deadline_ns) return false;
    }
    return true;
}

}  // namespace

Id new_id() {
    static constinit std::atomic<Id> last = 0;
    return ++last;
}

Progress& progress() { return per_process<Progress>(); }

Id Progress::track(capture::Call call) {
    const Id id = new_id();
    const std::lock_guard lock{mutex_};
    calls_[id] = {.call = call, .tracked_ns = monotonic_ns()};
    return id;
}

// The GPU may be done before the host returns, but the recorder takes the stages in order.
void Progress::tell_recorder(Id id, int64_t now_ns) {
    const auto found = calls_.find(id);
    if (found == calls_.end() || !found->second.returned_ns) return;
    TrackedCall& tracked = found->second;
    if (tracked.launches > 0 && !std::exchange(tracked.told_queued, true))
        recorder().queued(tracked.call, *tracked.returned_ns);
    if (tracked.started_ns && !std::exchange(tracked.told_started, true))
        recorder().started(tracked.call, *tracked.started_ns);
    if (tracked.launches > 0 ? tracked.running > 0 : now_ns < tracked.launch_due_ns) return;
    // For a call that was never queued, this is a plain exit.
    recorder().finished(tracked.call, tracked.launches > 0 ? tracked.finished_ns : *tracked.returned_ns);
    calls_.erase(found);
    std::erase_if(expected_, [&](const Expected& expected) { return expected.call == id; });
}

void Progress::returned(Id call, int64_t time_ns, bool launch_may_follow) {
    const std::lock_guard lock{mutex_};
    const auto found = calls_.find(call);
    if (found == calls_.end()) return;
    const int64_t now_ns = monotonic_ns();
    found->second.returned_ns = time_ns;
    if (!launch_may_follow) {
        std::erase_if(expected_, [&](const Expected& expected) { return expected.call == call; });
    } else if (found->second.launches == 0) {
        found->second.launch_due_ns = now_ns + longest_wait_for_launch_ns;
        awaiting_launch_.push_back(call);
    }
    tell_recorder(call, now_ns);
}

void Progress::failed(Id call) {
    const std::lock_guard lock{mutex_};
    calls_.erase(call);
    std::erase_if(expected_, [&](const Expected& expected) { return expected.call == call; });
    std::erase_if(launches_, [&](const auto& launch) { return launch.second.call == call; });
}

void Progress::expect_launch(Id call, uint64_t signature, const Comm* handle) {
    const std::lock_guard lock{mutex_};
    expected_.push_back({call, signature, handle});
}

Id Progress::take_expected(Id comm, uint64_t signature) {
    const std::lock_guard lock{mutex_};
    const Comm*& handle = comms_[comm].handle;
    const auto found = std::ranges::find_if(expected_, [&](const Expected& expected) {
        return expected.signature == signature && (handle == nullptr || handle == expected.handle);
    });
    if (found == expected_.end()) return 0;
    const Id call = found->call;
    handle = found->handle;
    expected_.erase(found);
    return call;
}

void Progress::note_handle(Id comm, const Comm* handle) {
    const std::lock_guard lock{mutex_};
    comms_[comm].handle = handle;
}

Id Progress::comm_with(const Comm* handle) {
    const std::lock_guard lock{mutex_};
    const auto found = std::ranges::find(comms_, handle, [](const auto& comm) { return comm.second.handle; });
    return handle != nullptr && found != comms_.end() ? found->first : 0;
}

Id Progress::launch(Id comm, Id call, int channels) {
    const std::lock_guard lock{mutex_};
    const auto found = calls_.find(call);
    if (found == calls_.end()) return 0;
    const Id id = new_id();
    launches_[id] = {.comm = comm, .call = call, .earliest_ns = found->second.tracked_ns, .channels = channels};
    ++found->second.launches;
    ++found->second.running;
    tell_recorder(call, monotonic_ns());
    return id;
}

Id Progress::launch(Id comm, Message message, int channels) {
    const Id id = new_id();
    const std::lock_guard lock{mutex_};
    launches_[id] = {.comm = comm, .earliest_ns = monotonic_ns(), .channels = channels, .message = std::move(message)};
    return id;
}

void Progress::channel_started(Id launch, uint64_t gpu_ns) {
    const std::lock_guard lock{mutex_};
    const auto found = launches_.find(launch);
    if (found == launches_.end() || found->second.started++ > 0) return;
    const auto call = calls_.find(found->second.call);
    if (call == calls_.end() || call->second.started_ns) return;
    const int64_t now_ns = monotonic_ns();
    call->second.started_ns = comms_[found->second.comm].clock.host_ns(gpu_ns, found->second.earliest_ns, now_ns);
    tell_recorder(call->first, now_ns);
}

void Progress::channel_stopped(Id launch, uint64_t gpu_ns) {
    const std::lock_guard lock{mutex_};
    const auto found = launches_.find(launch);
    if (found == launches_.end()) return;
    Launch& running = found->second;
    // Where the number is not known: NCCL looks for starts on all channels before it looks for stops.
    const bool is_done = ++running.stopped >= std::max(running.channels, running.started);
    if (const auto call = calls_.find(running.call); call != calls_.end()) {
        TrackedCall& tracked = call->second;
        const int64_t now_ns = monotonic_ns();
        const int64_t stopped_ns = comms_[running.comm].clock.host_ns(gpu_ns, running.earliest_ns, now_ns);
        tracked.finished_ns = std::max({tracked.finished_ns, stopped_ns, tracked.started_ns.value_or(0)});
        if (is_done) --tracked.running;
        tell_recorder(running.call, now_ns);
    }
    if (is_done) launches_.erase(found);
}

void Progress::await_reports(std::optional<Id> comm) noexcept {
    const auto is_awaited = [&](const auto& launch) {
        return launch.second.call != 0 && (!comm || launch.second.comm == comm);
    };
    std::ignore = comes_true_soon([&] {
        const std::unique_lock lock{mutex_, std::try_to_lock};
        return lock && std::ranges::none_of(launches_, is_awaited);
    });
}

void Progress::abandon(Id comm) {
    std::vector<Id> calls;
    std::erase_if(launches_, [&](const auto& launch) {
        if (launch.second.comm == comm) calls.push_back(launch.second.call);
        return launch.second.comm == comm;
    });
    const int64_t now_ns = monotonic_ns();
    for (const Id id : calls) {
        const auto call = calls_.find(id);
        if (call == calls_.end()) continue;
        recorder().fail(call->second.call, {ErrorClass::other, 0, "the communicator was aborted"});
        call->second.finished_ns = now_ns;
        --call->second.running;
        tell_recorder(id, now_ns);
    }
}

void Progress::abort(const Comm* handle) {
    const Id comm = comm_with(handle);
    await_reports(comm);
    const std::lock_guard lock{mutex_};
    abandon(comm);
}

// NCCL reports on all that is queued before it destroys a communicator, unless that was aborted.
void Progress::close(Id comm) {
    const std::lock_guard lock{mutex_};
    abandon(comm);
    comms_.erase(comm);
}

void Progress::stop_waiting_for_launches(int64_t now_ns) {
    std::erase_if(awaiting_launch_, [&](Id id) {
        tell_recorder(id, now_ns);
        const auto call = calls_.find(id);
        return call == calls_.end() || call->second.launches > 0;
    });
}

// The calls behind it on its stream cannot start, and it explains why.
void Progress::show_stuck_message(int64_t now_ns) {
    const auto running = std::ranges::find_if(launches_, [&](const auto& launch) {
        return launch.second.call == 0 && launch.second.started > 0 &&
               now_ns - launch.second.earliest_ns >= shortest_stuck_message_ns;
    });
    const Id stuck = running != launches_.end() ? running->first : 0;
    if (std::exchange(shown_message_, stuck) == stuck) return;
    if (wait_slot_ != nullptr) std::exchange(wait_slot_, nullptr)->release();
    if (stuck == 0) return;
    const Message& message = running->second.message;
    wait_slot_ = recorder().show_wait(message.kind == WaitKind::send ? "ncclSend" : "ncclRecv", message.thread,
                                      message.call_site.get(), {.kind = message.kind, .peer = message.peer});
}

void Progress::look() noexcept {
    // Whoever holds the lock may be stopping the recording, and then waits for this thread.
    const std::unique_lock lock{mutex_, std::try_to_lock};
    if (!lock) return;
    stop_waiting_for_launches(monotonic_ns());
    show_stuck_message(monotonic_ns());
}

void Progress::before_exit() {
    // A signal handler may exit on the very thread that holds the lock.
    std::unique_lock lock{mutex_, std::defer_lock};
    if (!comes_true_soon([&] { return lock.try_lock(); })) return;
    stop_waiting_for_launches(monotonic_ns() + longest_wait_for_launch_ns);
    std::erase_if(launches_, [](const auto& launch) { return launch.second.call == 0; });
    show_stuck_message(monotonic_ns());
}

}  // namespace lockstep::nccl
