#include "capture/nccl/progress.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>

#include "capture/nccl/per_process.hpp"
#include "model/member_as_peer.hpp"
#include "spool/clock.hpp"

namespace lockstep::nccl {
namespace {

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

Transfer transfer_of(PostedMessage message) {
    const spool::Context& context = message.as->context;
    return {message.direction(), member_as_peer(message.envelope.peer), context.thread, context.call_site,
            std::move(message)};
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

Id Progress::expect_message(const PostedMessage& message) {
    if (!message.travels()) return 0;
    const Id id = new_id();
    const std::lock_guard lock{mutex_};
    unlaunched_messages_[id] = message;
    return id;
}

void Progress::failed(Id call) {
    if (call == 0) return;
    const std::lock_guard lock{mutex_};
    unlaunched_messages_.erase(call);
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
    if (auto message = unlaunched_messages_.extract(call))
        return add_launch(comm, transfer_of(std::move(message.mapped())), channels);
    const auto found = calls_.find(call);
    if (found == calls_.end()) return 0;
    gave_up_messages_ = false;
    const Id id = new_id();
    launches_[id] = {.comm = comm, .call = call, .earliest_ns = found->second.tracked_ns, .channels = channels};
    ++found->second.launches;
    ++found->second.running;
    tell_recorder(call, monotonic_ns());
    return id;
}

Id Progress::launch(Id comm, Transfer transfer, int channels) {
    const std::lock_guard lock{mutex_};
    return add_launch(comm, std::move(transfer), channels);
}

Id Progress::add_launch(Id comm, Transfer transfer, int channels) {
    const Id id = new_id();
    launches_[id] = {
        .comm = comm, .earliest_ns = monotonic_ns(), .channels = channels, .transfer = std::move(transfer)};
    gave_up_messages_ = false;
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
    if (!is_done) return;
    running.transfer.message.end(MessageState::done);
    launches_.erase(found);
}

void Progress::await_reports(std::optional<Id> comm) noexcept {
    const auto is_awaited = [&](const auto& launch) {
        return (launch.second.call != 0 || launch.second.transfer.message) && (!comm || launch.second.comm == comm);
    };
    std::ignore = comes_true_soon([&] {
        const std::unique_lock lock{mutex_, std::try_to_lock};
        return lock && std::ranges::none_of(launches_, is_awaited);
    });
}

void Progress::abandon(Id comm) {
    const CallError aborted{ErrorClass::other, 0, "the communicator was aborted"};
    std::vector<Id> calls;
    std::erase_if(launches_, [&](const auto& launch) {
        if (launch.second.comm != comm) return false;
        calls.push_back(launch.second.call);
        launch.second.transfer.message.fail(aborted);
        gave_up_messages_ = gave_up_messages_ || std::ranges::binary_search(stuck_messages_, launch.first);
        return true;
    });
    const int64_t now_ns = monotonic_ns();
    for (const Id id : calls) {
        const auto call = calls_.find(id);
        if (call == calls_.end()) continue;
        recorder().fail(call->second.call, aborted);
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

// The calls behind them on their stream cannot start, and they explain why. All that run are shown, since two ranks
// whose messages meet are only busy.
void Progress::show_stuck_messages(int64_t now_ns) {
    if (gave_up_messages_) return;
    std::vector<Id> running;
    for (const auto& [id, launch] : launches_) {
        const bool counts = !running.empty() || now_ns - launch.earliest_ns >= shortest_stuck_message_ns;
        if (launch.call == 0 && launch.started > 0 && counts) running.push_back(id);
    }
    if (running == stuck_messages_) return;
    stuck_messages_ = std::move(running);
    if (wait_slot_ != nullptr) std::exchange(wait_slot_, nullptr)->release();
    if (!stuck_messages_.empty()) show_wait_for_stuck_messages();
}

void Progress::show_wait_for_stuck_messages() {
    const Launch& first = launches_.at(stuck_messages_.front());
    capture::Blocked wait{.function = first.transfer.direction == Direction::send ? "ncclSend" : "ncclRecv"};
    std::vector<capture::Awaited> targets;
    for (const Id id : stuck_messages_) {
        const Launch& launch = launches_.at(id);
        const Transfer& transfer = launch.transfer;
        // Other communicators may be on other streams. And only pairing shows which of a group have gone through.
        wait.any = wait.any || (stuck_messages_.size() > 1 && (launch.comm != first.comm || !transfer.message));
        wait.incomplete = wait.incomplete || transfer.peer == unknown_rank;
        if (transfer.peer == unknown_rank) continue;
        targets.push_back({.kind = transfer.direction == Direction::send ? WaitKind::send : WaitKind::receive,
                           .peer = transfer.peer,
                           .comm_end = transfer.message ? transfer.message.as->comm_end.get() : nullptr});
    }
    // A list that is cut short may lack the very message that meets a peer's.
    wait.any = wait.any || targets.size() > spool::WaitSlot::most_targets;
    wait.targets = targets;
    wait_slot_ = capture::recorder().show_wait(wait, first.transfer.thread, first.transfer.call_site.get());
}

void Progress::look() noexcept {
    // Whoever holds the lock may be stopping the recording, and then waits for this thread.
    const std::unique_lock lock{mutex_, std::try_to_lock};
    if (!lock) return;
    stop_waiting_for_launches(monotonic_ns());
    capture::recorder().safely([&] { show_stuck_messages(monotonic_ns()); });
}

void Progress::before_exit() {
    // A signal handler may exit on the very thread that holds the lock.
    std::unique_lock lock{mutex_, std::defer_lock};
    if (!comes_true_soon([&] { return lock.try_lock(); })) return;
    stop_waiting_for_launches(monotonic_ns() + longest_wait_for_launch_ns);
    std::erase_if(launches_, [](const auto& launch) { return launch.second.call == 0; });
    gave_up_messages_ = false;
    show_stuck_messages(monotonic_ns());
}

}  // namespace lockstep::nccl
