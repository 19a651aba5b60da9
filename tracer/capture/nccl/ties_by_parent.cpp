#include <utility>
#include <vector>

#include "capture/nccl/graphs.hpp"
#include "capture/nccl/per_process.hpp"
#include "capture/nccl/profiler_events.hpp"
#include "capture/nccl/queueing.hpp"
#include "model/hash.hpp"
#include "spool/clock.hpp"

namespace lockstep::nccl::profiler {
namespace {

// Where the sends and receives that are not recorded were made, for launches on other threads.
struct TransferSites {
    std::mutex mutex;
    std::unordered_map<Id, Transfer> by_id;
};

// The calls that the plugin has recorded in the thread's open group. Outside a group, NCCL opens one for each call.
constinit thread_local std::vector<Id>* calls_in_group = nullptr;

// Whether hooks have seen the call that the thread is in, and have chosen not to record it.
bool is_left_out_by_hooks(const ProfiledComm& comm) {
    return recorder().outer_call().suppressed > depth_in_nccl || (comm.is_hooked && depth_in_nccl > 0);
}

// The recorded call that the thread is in, or 0.
Id enclosing_call(ProfiledComm& comm) {
    const HookedCall* const hooked = HookedCall::current();
    if (hooked != nullptr) progress().note_handle(comm.id, hooked->handle);
    // Then nothing tells whether a group is open, or whether the communicator blocks.
    if (hooked == nullptr) expect_late_launches();
    return queueing_call();
}

}  // namespace

Handle start_call(ProfiledComm& comm, const CollApi& event, const void* caller) {
    const HookedCall* const hooked = HookedCall::current();
    const bool hook_knows = hooked != nullptr && hooked->arguments != nullptr;
    const Arguments given =
        hook_knows ? *hooked->arguments : arguments_of(event.function, event.count, event.datatype, event.root);
    if (hook_knows) caller = hooked->caller;
    if (event.captured) {
        expect_late_launches();
        if (hooked != nullptr) progress().note_handle(comm.id, hooked->handle);
        return {Handle::captured, comm.capture(given, caller)};
    }
    if (const Id call = enclosing_call(comm)) return {Handle::call, call};
    if (is_left_out_by_hooks(comm)) return {};
    const Id call = progress().track(comm.enter(given, caller));
    (calls_in_group != nullptr ? calls_in_group : calls_in_group = new std::vector<Id>)->push_back(call);
    return {Handle::call, call};
}

Handle start_message(ProfiledComm& comm, const P2pApi& event, const void* caller) {
    const HookedCall* const hooked = HookedCall::current();
    const PostedMessage outer =
        recorder().outer_call().suppressed > depth_in_nccl ? take_handed_over() : PostedMessage{};
    if (event.captured) {
        expect_late_launches();
        if (outer) note_captured(outer);
        if (hooked != nullptr && hooked->arguments != nullptr) note_unseen_replays(Unseen::made_of_messages);
    } else if (const Id call = enclosing_call(comm)) {
        return {Handle::call, call};
    } else if (const Id message = outer ? progress().expect_message(outer) : hooked != nullptr ? hooked->message : 0) {
        return {Handle::call, message};
    }
    if (const std::optional<MessageArguments> given = arguments_of(event);
        given && !comm.is_hooked && !is_left_out_by_hooks(comm))
        return {Handle::line, comm.note_line(*given, hooked != nullptr ? hooked->caller : caller)};
    Transfer transfer = transfer_here(caller);
    const Handle handle{Handle::transfer,
                        hash_of(transfer.thread, transfer.call_site ? transfer.call_site->identity : 0)};
    TransferSites& sites = per_process<TransferSites>();
    const std::lock_guard lock{sites.mutex};
    sites.by_id.try_emplace(handle.id(), std::move(transfer));
    return handle;
}

void end_group_of_calls() {
    const std::unique_ptr<std::vector<Id>> calls{std::exchange(calls_in_group, nullptr)};
    if (!calls) return;
    // Nested groups make NCCL stop the event early, so the launch may be yet to come.
    for (const Id call : *calls) progress().returned(call, spool::monotonic_ns(), /*launch_may_follow=*/true);
}

Handle launch_child(ProfiledComm& comm, Handle parent, Channels channels) {
    if (parent.kind() == Handle::captured) return launch_new_call(comm, comm.enter_replay(parent.id()), channels);
    if (parent.kind() != Handle::call) return {};
    return launch_call(comm, parent.id(), channels);
}

Handle launch_child(ProfiledComm& comm, Handle parent, const P2p& event, Channels channels) {
    if (parent.kind() == Handle::call) return launch_call(comm, parent.id(), channels);
    if (parent.kind() == Handle::line)
        return launch_new_message(comm, comm.post(parent.id(), arguments_of(event)), channels);
    if (parent.kind() != Handle::transfer) return {};
    TransferSites& sites = per_process<TransferSites>();
    const std::lock_guard lock{sites.mutex};
    return launch_transfer(comm, sites.by_id[parent.id()], event, channels);
}

}  // namespace lockstep::nccl::profiler
