#include "nccl/comm.hpp"

using stand_in::enqueue;
using stand_in::Function;

ncclResult_t ncclAllReduce(const void* send, void* recv, size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t comm, CUstream stream) {
    return enqueue(comm, {Function::all_reduce, send, recv, count, type, op, 0, stream});
}

ncclResult_t ncclReduceScatter(const void* send, void* recv, size_t count, ncclDataType_t type, ncclRedOp_t op,
                               ncclComm_t comm, CUstream stream) {
    return enqueue(comm, {Function::reduce_scatter, send, recv, count, type, op, 0, stream});
}

ncclResult_t ncclReduce(const void* send, void* recv, size_t count, ncclDataType_t type, ncclRedOp_t op, int root,
                        ncclComm_t comm, CUstream stream) {
    return enqueue(comm, {Function::reduce, send, recv, count, type, op, root, stream});
}

ncclResult_t ncclBroadcast(const void* send, void* recv, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                           CUstream stream) {
    return enqueue(comm, {Function::broadcast, send, recv, count, type, ncclSum, root, stream});
}

// As in NCCL, this goes through the exported function, and so through the hooks again.
ncclResult_t ncclBcast(void* data, size_t count, ncclDataType_t type, int root, ncclComm_t comm, CUstream stream) {
    return ncclBroadcast(data, data, count, type, root, comm, stream);
}

ncclResult_t ncclAllGather(const void* send, void* recv, size_t count, ncclDataType_t type, ncclComm_t comm,
                           CUstream stream) {
    return enqueue(comm, {Function::all_gather, send, recv, count, type, ncclSum, 0, stream});
}

// NCCL keeps a message's buffer as `recv` in both directions.
ncclResult_t ncclSend(const void* send, size_t count, ncclDataType_t type, int peer, ncclComm_t comm, CUstream stream) {
    return enqueue(comm, {Function::send, nullptr, const_cast<void*>(send), count, type, ncclSum, peer, stream});
}

ncclResult_t ncclRecv(void* recv, size_t count, ncclDataType_t type, int peer, ncclComm_t comm, CUstream stream) {
    return enqueue(comm, {Function::recv, nullptr, recv, count, type, ncclSum, peer, stream});
}

ncclResult_t ncclAlltoAll(const void* send, void* recv, size_t count, ncclDataType_t type, ncclComm_t comm,
                          CUstream stream) {
    return enqueue(comm, {Function::all_to_all, send, recv, count, type, ncclSum, 0, stream});
}

ncclResult_t ncclGather(const void* send, void* recv, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                        CUstream stream) {
    return enqueue(comm, {Function::gather, send, recv, count, type, ncclSum, root, stream});
}

ncclResult_t ncclScatter(const void* send, void* recv, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                         CUstream stream) {
    return enqueue(comm, {Function::scatter, send, recv, count, type, ncclSum, root, stream});
}
