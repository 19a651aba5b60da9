#include "capture/nccl/profiler_events.hpp"

#include <string_view>
#include <utility>

#include "capture/nccl/queueing.hpp"
#include "spool/clock.hpp"

namespace lockstep::nccl::profiler {
namespace {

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

std::optional<Direction> direction_named(const char* function) {
    constexpr std::pair<std::string_view, std::optional<Direction>> directions[] = {{"Send", Direction::send},
                                                                                    {"Recv", Direction::receive}};
    return named(directions, function, std::optional<Direction>{});
}

Dtype nccl_dtype_named(const char* datatype) {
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

}  // namespace

// The buffers are left out, since CUDA forbids asking about them on the thread that runs its callbacks.
Arguments arguments_of(const char* function, size_t count, const char* datatype, int root) {
    const Op op = op_named(function);
    return {.op = op, .count = count, .dtype = nccl_dtype_named(datatype), .root = info(op).rooted() ? root : no_root};
}

std::optional<MessageArguments> arguments_of(const P2pApi& event) {
    const std::optional<Direction> direction = direction_named(event.function);
    if (!direction) return std::nullopt;
    return MessageArguments{.direction = *direction, .count = event.count, .dtype = nccl_dtype_named(event.datatype)};
}

MessageArguments arguments_of(const P2p& event) {
    return {.direction = direction_named(event.function).value_or(Direction::receive),
            .count = event.count,
            .dtype = nccl_dtype_named(event.datatype),
            .peer = event.peer};
}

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

Handle launch_new_call(const ProfiledComm& comm, capture::Call entered, Channels channels) {
    if (!entered) return {};
    const Id call = progress().track(entered);
    const Handle launch = launch_call(comm, call, channels);
    progress().returned(call, spool::monotonic_ns(), /*launch_may_follow=*/false);
    return launch;
}

Handle launch_new_message(const ProfiledComm& comm, PostedMessage posted, Channels channels) {
    posted.note_accepted();
    if (!posted || !posted.travels() || !channels) return {};
    return {Handle::launch, progress().launch(comm.id, transfer_of(std::move(posted)), *channels)};
}

Transfer transfer_here(const void* caller) {
    const HookedCall* const hooked = HookedCall::current();
    return {.thread = capture::recorder().thread_log().number,
            .call_site = capture::recorder().call_site_of({.return_address = hooked ? hooked->caller : caller})};
}

Handle launch_transfer(const ProfiledComm& comm, Transfer transfer, const P2p& event, Channels channels) {
    if (!channels || event.count == 0) return {};
    transfer.direction = arguments_of(event).direction;
    transfer.peer = comm.world_rank_of(event.peer);
    return {Handle::launch, progress().launch(comm.id, std::move(transfer), *channels)};
}

}  // namespace lockstep::nccl::profiler
