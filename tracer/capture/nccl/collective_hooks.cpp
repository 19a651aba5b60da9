// NCCL's collectives.
#include <iterator>

#include "capture/nccl/graphs.hpp"
#include "capture/nccl/group.hpp"
#include "capture/nccl/payloads.hpp"

namespace lockstep::nccl {
namespace {

ReduceOp reduce_op_of(Reduction op) {
    constexpr ReduceOp ops[] = {ReduceOp::sum, ReduceOp::prod, ReduceOp::max, ReduceOp::min, ReduceOp::mean};
    return static_cast<size_t>(op) < std::size(ops) ? ops[static_cast<size_t>(op)] : ReduceOp::user;
}

void refuse(NcclComm& comm, const Arguments& given, Result result, const void* caller) {
    const std::lock_guard lock{comm.mutex};
    if (const capture::PreparedPtr prepared = prepare(comm, given, caller))
        recorder().refuse(*prepared, error_of(result, caller));
}

template <typename Signature, typename... Passed>
Result traced(Real<Signature>& real, const void* caller, Comm* handle, Stream* stream, const Arguments& given,
              Passed... passed) {
    const HookedCall hooked{handle, &given, caller};
    NcclCommPtr comm;
    bool entered = false;
    attempt([&] {
        comm = seen_from_above() ? nullptr : find_communicator(handle);
        // NCCL discards a call with no elements.
        if (given.count == 0 || goes_into_graph(hooked, stream)) return;
        if (comm) {
            const capture::Call call = enter(*comm, given, caller);
            begin_queueing(call);
            entered = true;
            note_buffers(call, *comm, given, stream);
            if (!in_group()) read_inputs();
        }
        hooked.announce(signature_of(given));
    });
    const Result result = real(caller, passed..., handle, stream);
    attempt([&] {
        if (result == Result::in_progress) expect_late_launches();
        if (entered && !in_group()) read_outputs(result);
        if (entered) end_call(end_queueing(), result, caller);
        if (comm && !entered && !succeeded(result)) refuse(*comm, given, result, caller);
    });
    return result;
}

}  // namespace

LOCKSTEP_NCCL_HOOK ncclAllReduce(const void* send, void* recv, size_t count, DataType type, Reduction op, Comm* comm,
                                 Stream* stream) {
    static Real<AllReduce> real{__func__};
    return traced(real, __builtin_return_address(0), comm, stream,
                  {Op::allreduce, send, recv, count, dtype_of(type), reduce_op_of(op)}, send, recv, count, type, op);
}

LOCKSTEP_NCCL_HOOK ncclReduceScatter(const void* send, void* recv, size_t count, DataType type, Reduction op,
                                     Comm* comm, Stream* stream) {
    static Real<ReduceScatter> real{__func__};
    return traced(real, __builtin_return_address(0), comm, stream,
                  {Op::reduce_scatter, send, recv, count, dtype_of(type), reduce_op_of(op)}, send, recv, count, type,
                  op);
}

LOCKSTEP_NCCL_HOOK ncclReduce(const void* send, void* recv, size_t count, DataType type, Reduction op, int root,
                              Comm* comm, Stream* stream) {
    static Real<Reduce> real{__func__};
    return traced(real, __builtin_return_address(0), comm, stream,
                  {Op::reduce, send, recv, count, dtype_of(type), reduce_op_of(op), root}, send, recv, count, type, op,
                  root);
}

LOCKSTEP_NCCL_HOOK ncclBcast(void* data, size_t count, DataType type, int root, Comm* comm, Stream* stream) {
    static Real<Bcast> real{__func__};
    return traced(real, __builtin_return_address(0), comm, stream,
                  {Op::bcast, data, data, count, dtype_of(type), ReduceOp::none, root}, data, count, type, root);
}

LOCKSTEP_NCCL_HOOK ncclBroadcast(const void* send, void* recv, size_t count, DataType type, int root, Comm* comm,
                                 Stream* stream) {
    static Real<Broadcast> real{__func__};
    return traced(real, __builtin_return_address(0), comm, stream,
                  {Op::bcast, send, recv, count, dtype_of(type), ReduceOp::none, root}, send, recv, count, type, root);
}

LOCKSTEP_NCCL_HOOK ncclGather(const void* send, void* recv, size_t count, DataType type, int root, Comm* comm,
                              Stream* stream) {
    static Real<Gather> real{__func__};
    return traced(real, __builtin_return_address(0), comm, stream,
                  {Op::gather, send, recv, count, dtype_of(type), ReduceOp::none, root}, send, recv, count, type, root);
}

LOCKSTEP_NCCL_HOOK ncclScatter(const void* send, void* recv, size_t count, DataType type, int root, Comm* comm,
                               Stream* stream) {
    static Real<Scatter> real{__func__};
    return traced(real, __builtin_return_address(0), comm, stream,
                  {Op::scatter, send, recv, count, dtype_of(type), ReduceOp::none, root}, send, recv, count, type,
                  root);
}

LOCKSTEP_NCCL_HOOK ncclAllGather(const void* send, void* recv, size_t count, DataType type, Comm* comm,
                                 Stream* stream) {
    static Real<AllGather> real{__func__};
    return traced(real, __builtin_return_address(0), comm, stream, {Op::allgather, send, recv, count, dtype_of(type)},
                  send, recv, count, type);
}

LOCKSTEP_NCCL_HOOK ncclAlltoAll(const void* send, void* recv, size_t count, DataType type, Comm* comm, Stream* stream) {
    static Real<AlltoAll> real{__func__};
    return traced(real, __builtin_return_address(0), comm, stream, {Op::alltoall, send, recv, count, dtype_of(type)},
                  send, recv, count, type);
}

}  // namespace lockstep::nccl
