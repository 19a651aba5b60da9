// NCCL's profiler plugin. NCCL finds it here when NCCL_PROFILER_PLUGIN is STATIC_PLUGIN.
//
// From version 5 an API event comes inside each call, on the caller's thread, and is the parent of the call's launch.
// The launch (a Coll or P2p event) may come on another thread, and comes again at each replay of a graph. It is the
// parent of the kernel's channels, which NCCL's proxy thread reports.
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "capture/nccl/graphs.hpp"
#include "capture/nccl/per_process.hpp"
#include "capture/nccl/profiled_comm.hpp"
#include "capture/nccl/profiler_abi.hpp"
#include "capture/nccl/queueing.hpp"
#include "model/hash.hpp"
#include "spool/clock.hpp"

namespace lockstep::nccl::profiler {
namespace {

// What NCCL holds for an event, in the place of a pointer. So no event owns memory, and none can outlive it.
class Handle {
public:
    enum Kind : uint8_t { none, group, call, captured, message, launch, channel };

    Handle() = default;
    Handle(Kind kind, Id id) : word_{id == 0 ? 0 : id << kind_bits | kind} {}
    explicit Handle(void* pointer) : word_{reinterpret_cast<uintptr_t>(pointer)} {}

    [[nodiscard]] Kind kind() const { return static_cast<Kind>(word_ & ((1 << kind_bits) - 1)); }
    [[nodiscard]] Id id() const { return word_ >> kind_bits; }
    [[nodiscard]] void* pointer() const { return reinterpret_cast<void*>(word_); }

private:
    static constexpr int kind_bits = 3;
    uintptr_t word_ = 0;
};

// Where the sends and receives were made, for launches on other threads.
struct MessageSites {
    std::mutex mutex;
    std::unordered_map<Id, Message> by_id;
};

// The calls that the plugin has recorded in the thread's open group. Outside a group, NCCL opens one for each call.
constinit thread_local std::vector<Id>* calls_in_group = nullptr;
// NCCL gives a channel's end time just before it stops the event.
constinit thread_local uint64_t stop_gpu_ns = 0;

template <typename Value, size_t size>
Value named(const std::pair<std::string_view, Value> (&table)[size], const char* name, Value otherwise) {
    for (const auto& [key, value] : table) {
        if (name != nullptr && key == name) return value;
    }
    return otherwise;
}

Op op_named(const char* function) {
    constexpr std::pair<std::string_view, Op> ops[] = {
        {"AllReduce", Op::allreduce}, {"AllGather", Op::allgather}, {"ReduceScatter", Op::reduce_scatter},
        {"Broadcast", Op::bcast},     {"Reduce", Op::reduce},       {"AlltoAll", Op::alltoall},
        {"Gather", Op::gather},       {"Scatter", Op::scatter}};
    return named(ops, function, Op::unknown);
}

Dtype dtype_named(const char* datatype) {
    constexpr std::pair<std::string_view, Dtype> dtypes[] = {
        {"ncclFloat32", Dtype::float32},
        {"ncclBfloat16", Dtype::bfloat16},
        {"ncclFloat16", Dtype::float16},
        {"ncclFloat64", Dtype::float64},
        {"ncclInt8", Dtype::int8},
        {"ncclUint8", Dtype::uint8},
        {"ncclInt32", Dtype::int32},
        {"ncclUint32", Dtype::uint32},
        {"ncclInt64", Dtype::int64},
        {"ncclUint64", Dtype::uint64},
        {"ncclFloat8e4m3", Dtype::float8_e4m3},
        {"ncclFloat8e5m2", Dtype::float8_e5m2},
        {"Unknown", Dtype::uint8}};  // the one type that NCCL's table of names lacks
    return named(dtypes, datatype, Dtype::unknown);
}

WaitKind direction_of(const char* function) {
    return function != nullptr && std::string_view{function} == "Send" ? WaitKind::send : WaitKind::receive;
}

// The buffers are left out, since CUDA forbids asking about them on the thread that runs its callbacks.
template <typename Described>
Arguments arguments_of(const Described& event) {
    const Op op = op_named(event.function);
    return {.op = op,
            .count = event.count,
            .dtype = dtype_named(event.datatype),
            .root = info(op).rooted() ? event.root : no_root};
}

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

Message message_here(const void* caller) {
    const HookedCall* const hooked = HookedCall::current();
    return {.thread = capture::recorder().thread_log().number,
            .call_site = capture::recorder().call_site_of({.return_address = hooked ? hooked->caller : caller})};
}

Handle start_call(ProfiledComm& comm, const CollApi& event, const void* caller) {
    const HookedCall* const hooked = HookedCall::current();
    const bool hook_knows = hooked != nullptr && hooked->arguments != nullptr;
    const Arguments given = hook_knows ? *hooked->arguments : arguments_of(event);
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
    if (event.captured) {
        expect_late_launches();
        // PyTorch makes some collectives of sends and receives, and so does NCCL.
        if (queueing_call() != 0 || (hooked != nullptr && hooked->arguments != nullptr)) note_unseen_replays();
    } else if (const Id call = enclosing_call(comm)) {
        return {Handle::call, call};
    }
    Message message = message_here(caller);
    const Handle handle{Handle::message, hash_of(message.thread, message.call_site ? message.call_site->identity : 0)};
    MessageSites& sites = per_process<MessageSites>();
    const std::lock_guard lock{sites.mutex};
    sites.by_id.try_emplace(handle.id(), std::move(message));
    return handle;
}

void end_group_of_calls() {
    const std::unique_ptr<std::vector<Id>> calls{std::exchange(calls_in_group, nullptr)};
    if (!calls) return;
    // Nested groups make NCCL stop the event early, so the launch may be yet to come.
    for (const Id call : *calls) progress().returned(call, spool::monotonic_ns(), /*launch_may_follow=*/true);
}

// How many channels will report: 0 if NCCL does not say, and nothing if there may be none.
using Channels = std::optional<int>;
constexpr int uncounted = 0;

// NCCL does not count CollNet's channels. Symmetric kernels have no count or no protocol, and report only at times.
Channels channels_of(const Coll& event) {
    const bool on_collnet = event.algorithm != nullptr && std::string_view{event.algorithm}.starts_with("COLLNET");
    const bool is_symmetric = event.protocol != nullptr && *event.protocol == '\0';
    return !is_symmetric && (event.channels > 0 || on_collnet) ? Channels{event.channels} : std::nullopt;
}

// No channel reports on a copy to oneself.
Channels channels_of(const P2p& event, int rank, int count) {
    return event.peer != rank ? Channels{count} : std::nullopt;
}

Handle launch_call(const ProfiledComm& comm, Id call, Channels channels) {
    return {Handle::launch, channels ? progress().launch(comm.id, call, *channels) : 0};
}

// For a call that is first heard of at its launch.
Handle launch_new_call(const ProfiledComm& comm, capture::Call entered, Channels channels) {
    if (!entered) return {};
    const Id call = progress().track(entered);
    const Handle launch = launch_call(comm, call, channels);
    progress().returned(call, spool::monotonic_ns(), /*launch_may_follow=*/false);
    return launch;
}

Handle launch_message(const ProfiledComm& comm, Message message, const P2p& event, Channels channels) {
    if (!channels) return {};
    message.kind = direction_of(event.function);
    message.peer = comm.world_rank_of(event.peer);
    return {Handle::launch, progress().launch(comm.id, std::move(message), *channels)};
}

Handle launch_child(ProfiledComm& comm, Handle parent, Channels channels) {
    if (parent.kind() == Handle::captured) return launch_new_call(comm, comm.enter_replay(parent.id()), channels);
    if (parent.kind() != Handle::call) return {};
    return launch_call(comm, parent.id(), channels);
}

Handle launch_child(ProfiledComm& comm, Handle parent, const P2p& event, Channels channels) {
    if (parent.kind() == Handle::call) return launch_call(comm, parent.id(), channels);
    if (parent.kind() != Handle::message) return {};
    MessageSites& sites = per_process<MessageSites>();
    const std::lock_guard lock{sites.mutex};
    return launch_message(comm, sites.by_id[parent.id()], event, channels);
}

// Before version 5, the call that a hook has announced, or else the one that the thread is in; or 0.
Id call_behind(ProfiledComm& comm, uint64_t signature) {
    Id call = progress().take_expected(comm.id, signature);
    if (call == 0) call = queueing_call();
    if (const HookedCall* const hooked = HookedCall::current(); call == 0 && hooked != nullptr)
        progress().note_handle(comm.id, hooked->handle);
    if (call != 0 || recorder().outer_call().suppressed > depth_in_nccl) comm.is_hooked = true;
    return call;
}

Handle launch_orphan(ProfiledComm& comm, const Coll& event, Channels channels, const void* caller) {
    if (const Id call = call_behind(comm, signature_of(op_named(event.function), event.send, event.recv)))
        return launch_call(comm, call, channels);
    // A replay cannot be told from a recorded call whose launch came too late.
    if (comm.is_hooked) return {};
    if (comm.facts.size > 0) return launch_new_call(comm, comm.enter(arguments_of(event), caller), channels);
    recorder().gap({GapKind::untraced,
                    "Calls to an NCCL that is linked statically, or reached through dlsym or ctypes, are recorded only "
                    "with NCCL 2.27 or later."});
    return {};
}

Handle launch_orphan(ProfiledComm& comm, const P2p& event, Channels channels, const void* caller) {
    if (const Id call = call_behind(comm, signature_of(direction_of(event.function), event.buffer, event.peer)))
        return launch_call(comm, call, channels);
    return launch_message(comm, message_here(caller), event, channels);
}

Handle start_channel(Handle parent, uint64_t gpu_ns) {
    if (parent.kind() != Handle::launch) return {};
    progress().channel_started(parent.id(), gpu_ns);
    return {Handle::channel, parent.id()};
}

std::shared_ptr<ProfiledComm> comm_of(void* context) { return ProfiledComm::find(reinterpret_cast<Id>(context)); }

Handle start(void* context, const EventV3& event, const void* caller) {
    if (event.type == kernel_channel) return start_channel(Handle{event.parent}, 0);
    const auto comm = comm_of(context);
    if (comm && event.type == coll) return launch_orphan(*comm, event.coll.body, uncounted, caller);
    if (comm && event.type == p2p)
        return launch_orphan(*comm, event.p2p.body, channels_of(event.p2p.body, event.rank, uncounted), caller);
    return {};
}

Handle start(void* context, const EventV4& event, const void* caller) {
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
    plugin_version = version;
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
