// NCCL's collectives. Returning means that a call is queued on its stream, and its data is on the device, so neither
// durations nor payloads are recorded.
#include <iterator>

#include "capture/front/call_sites.hpp"
#include "capture/nccl/group.hpp"
#include "model/hash.hpp"

namespace lockstep::nccl {
namespace {

struct Arguments {
    Op op;
    const void* send;
    const void* recv;
    size_t count;
    DataType type;
    ReduceOp reduce_op = ReduceOp::none;
    int32_t root = no_root;
};

Dtype dtype_of(DataType type) {
    constexpr Dtype dtypes[] = {Dtype::int8,    Dtype::uint8,    Dtype::int32,       Dtype::uint32,
                                Dtype::int64,   Dtype::uint64,   Dtype::float16,     Dtype::float32,
                                Dtype::float64, Dtype::bfloat16, Dtype::float8_e4m3, Dtype::float8_e5m2};
    return static_cast<size_t>(type) < std::size(dtypes) ? dtypes[static_cast<size_t>(type)] : Dtype::unknown;
}

ReduceOp reduce_op_of(Reduction op) {
    constexpr ReduceOp ops[] = {ReduceOp::sum, ReduceOp::prod, ReduceOp::max, ReduceOp::min, ReduceOp::mean};
    return static_cast<size_t>(op) < std::size(ops) ? ops[static_cast<size_t>(op)] : ReduceOp::user;
}

Fingerprint describe(const Arguments& given, Sides sides, bool in_place, Device send, Device recv, int size) {
    Fingerprint call{.op = given.op,
                     .api = Api::nccl,
                     .reduce_op = given.reduce_op,
                     .root = given.root,
                     .in_place = in_place,
                     .only_enqueued = true};
    const Buffer buffer{.count = static_cast<int64_t>(given.count), .type = basic_datatype(dtype_of(given.type))};
    if (sides.send) call.send.emplace(buffer).device = send;
    if (sides.recv) call.recv.emplace(buffer).device = recv;
    if (given.op == Op::reduce_scatter && call.send) {
        auto blocks = std::make_shared<PeerBlocks>();
        blocks->append({buffer.count}, size, buffer.count);
        call.send->blocks = std::move(blocks);
        call.send->count = unknown_count;
    }
    return call;
}

capture::Call enter(NcclComm& comm, const Arguments& given, const void* caller) {
    constexpr size_t most_prepared = 4096;
    const Role role = given.root == comm.rank ? Role::root : Role::peer;
    const bool in_place =
        given.send == given.recv && (given.op == Op::allreduce || (given.op == Op::reduce && role == Role::root));
    const Sides sides = significant_sides(given.op, role, in_place);
    // A broadcast's only buffer is the one that it receives into, except at the root.
    const void* const input = given.op == Op::bcast && role != Role::root ? given.recv : given.send;
    const Device send = sides.send && given.count > 0 ? recorder().device_of(input) : Device{};
    const Device recv = sides.recv && given.count > 0 ? recorder().device_of(given.recv) : Device{};
    const auto prepare = [&] {
        return recorder().prepare(comm.comm_end, describe(given, sides, in_place, send, recv, comm.size),
                                  {.return_address = caller});
    };

    const uint64_t path = capture::path_key(caller);

    const std::lock_guard lock{comm.mutex};
    if (comm.prepared.size() >= most_prepared) comm.prepared.clear();
    capture::PreparedPtr& prepared =
        comm.prepared[hash_of(given.op, given.count, given.type, given.reduce_op, given.root, in_place, send.memory,
                              send.ordinal, recv.memory, recv.ordinal, path)];
    if (!prepared) prepared = prepare();
    return prepared ? recorder().enter(*prepared) : capture::Call{};
}

template <typename Signature, typename... Passed>
Result traced(Real<Signature>& real, const void* caller, Comm* handle, const Arguments& given, Passed... passed) {
    capture::Call call;
    attempt([&] {
        const NcclCommPtr comm = seen_from_above() ? nullptr : find_communicator(handle);
        if (comm) call = enter(*comm, given, caller);
    });
    const Result result = real(caller, passed...);
    attempt([&] { end_call(call, result, caller); });
    return result;
}

}  // namespace

LOCKSTEP_NCCL_HOOK ncclAllReduce(const void* send, void* recv, size_t count, DataType type, Reduction op, Comm* comm,
                                 Stream* stream) {
    static Real<AllReduce> real{__func__};
    return traced(real, __builtin_return_address(0), comm, {Op::allreduce, send, recv, count, type, reduce_op_of(op)},
                  send, recv, count, type, op, comm, stream);
}

LOCKSTEP_NCCL_HOOK ncclReduceScatter(const void* send, void* recv, size_t count, DataType type, Reduction op,
                                     Comm* comm, Stream* stream) {
    static Real<ReduceScatter> real{__func__};
    return traced(real, __builtin_return_address(0), comm,
                  {Op::reduce_scatter, send, recv, count, type, reduce_op_of(op)}, send, recv, count, type, op, comm,
                  stream);
}

LOCKSTEP_NCCL_HOOK ncclReduce(const void* send, void* recv, size_t count, DataType type, Reduction op, int root,
                              Comm* comm, Stream* stream) {
    static Real<Reduce> real{__func__};
    return traced(real, __builtin_return_address(0), comm,
                  {Op::reduce, send, recv, count, type, reduce_op_of(op), root}, send, recv, count, type, op, root,
                  comm, stream);
}

LOCKSTEP_NCCL_HOOK ncclBcast(void* data, size_t count, DataType type, int root, Comm* comm, Stream* stream) {
    static Real<Bcast> real{__func__};
    return traced(real, __builtin_return_address(0), comm, {Op::bcast, data, data, count, type, ReduceOp::none, root},
                  data, count, type, root, comm, stream);
}

LOCKSTEP_NCCL_HOOK ncclBroadcast(const void* send, void* recv, size_t count, DataType type, int root, Comm* comm,
                                 Stream* stream) {
    static Real<Broadcast> real{__func__};
    return traced(real, __builtin_return_address(0), comm, {Op::bcast, send, recv, count, type, ReduceOp::none, root},
                  send, recv, count, type, root, comm, stream);
}

LOCKSTEP_NCCL_HOOK ncclGather(const void* send, void* recv, size_t count, DataType type, int root, Comm* comm,
                              Stream* stream) {
    static Real<Gather> real{__func__};
    return traced(real, __builtin_return_address(0), comm, {Op::gather, send, recv, count, type, ReduceOp::none, root},
                  send, recv, count, type, root, comm, stream);
}

LOCKSTEP_NCCL_HOOK ncclScatter(const void* send, void* recv, size_t count, DataType type, int root, Comm* comm,
                               Stream* stream) {
    static Real<Scatter> real{__func__};
    return traced(real, __builtin_return_address(0), comm, {Op::scatter, send, recv, count, type, ReduceOp::none, root},
                  send, recv, count, type, root, comm, stream);
}

LOCKSTEP_NCCL_HOOK ncclAllGather(const void* send, void* recv, size_t count, DataType type, Comm* comm,
                                 Stream* stream) {
    static Real<AllGather> real{__func__};
    return traced(real, __builtin_return_address(0), comm, {Op::allgather, send, recv, count, type}, send, recv, count,
                  type, comm, stream);
}

LOCKSTEP_NCCL_HOOK ncclAlltoAll(const void* send, void* recv, size_t count, DataType type, Comm* comm, Stream* stream) {
    static Real<AlltoAll> real{__func__};
    return traced(real, __builtin_return_address(0), comm, {Op::alltoall, send, recv, count, type}, send, recv, count,
                  type, comm, stream);
}

}  // namespace lockstep::nccl
