// NCCL's profiler plugin. NCCL finds it here when NCCL_PROFILER_PLUGIN is STATIC_PLUGIN.
#include <utility>

#include "capture/nccl/profiler_events.hpp"
#include "capture/nccl/queueing.hpp"

namespace lockstep::nccl::profiler {
namespace {

// NCCL gives a channel's end time just before it stops the event.
constinit thread_local uint64_t stop_gpu_ns = 0;

Handle start_channel(Handle parent, uint64_t gpu_ns) {
    if (parent.kind() != Handle::launch) return {};
    progress().channel_started(parent.id(), gpu_ns);
    return {Handle::channel, parent.id()};
}

std::shared_ptr<ProfiledComm> comm_of(void* context) { return ProfiledComm::find(reinterpret_cast<Id>(context)); }

// Before version 5, a group without a handle has no launches.
Handle start_group() { return {Handle::unused, 1}; }

Handle start(void* context, const EventV3& event, const void* caller) {
    if (event.type == group) return start_group();
    if (event.type == kernel_channel) return start_channel(Handle{event.parent}, 0);
    auto comm = event.type == coll || event.type == p2p ? comm_of(context) : nullptr;
    if (!comm) return {};
    // This version tells nothing at init. Both kinds of event begin with the hash.
    if (comm->facts.hash == 0) comm = comm->with({.hash = event.coll.comm_hash, .rank = event.rank});
    if (event.type == coll) return launch_orphan(*comm, event.coll.body, uncounted, caller);
    return launch_orphan(*comm, event.p2p.body, channels_of(event.p2p.body, event.rank, uncounted), caller);
}

Handle start(void* context, const EventV4& event, const void* caller) {
    if (event.type == group) return start_group();
    if (event.type == kernel_channel) return start_channel(Handle{event.parent}, event.kernel_channel.gpu_ns);
    const auto comm = comm_of(context);
    if (comm && event.type == coll) return launch_orphan(*comm, event.coll, channels_of(event.coll), caller);
    if (comm && event.type == p2p)
        return launch_orphan(*comm, event.p2p, channels_of(event.p2p, event.rank, event.p2p.channels), caller);
    return {};
}

Handle start(void* context, const EventV5& event, const void* caller) {
    const Handle parent{event.parent};
    if (event.type == kernel_channel) return start_channel(parent, event.kernel_channel.gpu_ns);
    if (event.type == group_api) return {Handle::group, 1};
    const auto comm = comm_of(context);
    if (!comm) return {};
    switch (event.type) {
        case coll_api: return start_call(*comm, event.coll_api, caller);
        case p2p_api: return start_message(*comm, event.p2p_api, caller);
        case coll: return launch_child(*comm, parent, channels_of(event.coll));
        case p2p: return launch_child(*comm, parent, event.p2p, channels_of(event.p2p, event.rank, event.p2p.channels));
        default: return {};
    }
}

// The functions that NCCL calls. They always report success, since NCCL goes on calling a plugin that has failed.

template <typename Described>
int start_event(void* context, void** handle, const Described* event) {
    const void* const caller = __builtin_return_address(0);
    *handle = capture::recorder().safely([&] { return start(context, *event, caller); }).pointer();
    return 0;
}

int record_event_state(void* handle, int state, const uint64_t* argument) {
    if (Handle{handle}.kind() == Handle::channel && state == state_kernel_channel_stop && argument != nullptr)
        stop_gpu_ns = *argument;
    return 0;
}

int stop_event(void* pointer) {
    const Handle handle{pointer};
    capture::recorder().safely([&] {
        if (handle.kind() == Handle::channel) progress().channel_stopped(handle.id(), std::exchange(stop_gpu_ns, 0));
        if (handle.kind() == Handle::group) end_group_of_calls();
    });
    return 0;
}

int init(int version, void** context, int* mask, const char* name, uint64_t hash, int size, int rank) {
    // Signal handlers look at it once there is a version, and could not make it.
    capture::recorder().safely([&] {
        std::ignore = progress();
        plugin_version = version;
    });
    const int api_events = version >= first_version_with_api_events ? group_api | coll_api | p2p_api : 0;
    __atomic_store_n(mask, coll | p2p | kernel_channel | api_events, __ATOMIC_RELAXED);
    *context = reinterpret_cast<void*>(capture::recorder().safely([&] {
        return ProfiledComm::open({hash, name != nullptr ? name : "", rank, size});
    }));
    return 0;
}

int init_v3(void** context, int* mask) { return init(3, context, mask, nullptr, 0, 0, 0); }

int init_v4(void** context, int* mask, const char* name, uint64_t hash, int /*nodes*/, int size, int rank,
            void* /*log*/) {
    return init(4, context, mask, name, hash, size, rank);
}

int init_v5(void** context, uint64_t hash, int* mask, const char* name, int /*nodes*/, int size, int rank,
            void* /*log*/) {
    return init(5, context, mask, name, hash, size, rank);
}

int finalize(void* context) {
    capture::recorder().safely([&] { ProfiledComm::close(reinterpret_cast<Id>(context)); });
    return 0;
}

template <typename Described, typename Init>
constexpr Plugin<Init, Described> plugin(Init* init_function) {
    return {"Lockstep", init_function, start_event<Described>, stop_event, record_event_state, finalize};
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {
constinit Plugin<InitV3, EventV3> ncclProfiler_v3 = plugin<EventV3>(init_v3);
constinit Plugin<InitV4, EventV4> ncclProfiler_v4 = plugin<EventV4>(init_v4);
constinit Plugin<InitV5, EventV5> ncclProfiler_v5 = plugin<EventV5>(init_v5);
constinit Plugin<InitV5, EventV5> ncclProfiler_v6 = plugin<EventV5>(init_v5);
}
#pragma GCC visibility pop

}  // namespace lockstep::nccl::profiler
