// Calls NCCL directly, on one device for each rank. Usage: nccl_job SCENARIO RANKS. It forks its ranks itself.
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <vector>

#include "gpu_api.h"

namespace {

constexpr size_t buffer_bytes = 1 << 16;

void require(bool holds) {
    if (!holds) std::abort();
}

void ok(ncclResult_t result) { require(result == ncclSuccess || result == ncclInProgress); }

void wait_until_ready(ncclComm_t comm) {
    ncclResult_t state = ncclInProgress;
    while (state == ncclInProgress && usleep(100) == 0) ok(ncclCommGetAsyncError(comm, &state));
    ok(state);
}

struct Buffers {
    char* send;
    char* recv;
};

Buffers use_device(int device) {
    CUcontext context = nullptr;
    CUdeviceptr memory = 0;
    require(cuInit(0) == CUDA_SUCCESS && cuDevicePrimaryCtxRetain(&context, device) == CUDA_SUCCESS &&
            cuCtxSetCurrent(context) == CUDA_SUCCESS && cuMemAlloc_v2(&memory, 2 * buffer_bytes) == CUDA_SUCCESS);
    return {reinterpret_cast<char*>(memory), reinterpret_cast<char*>(memory) + buffer_bytes};
}

void every_collective(ncclUniqueId id, int rank, int size) {
    const auto [send, recv] = use_device(rank);
    const int last = size - 1;
    ncclComm_t comm = nullptr;
    ok(ncclCommInitRank(&comm, size, id, rank));                              // init line
    ok(ncclAllReduce(send, recv, 100, ncclFloat32, ncclAvg, comm, nullptr));  // allreduce line
    ok(ncclBroadcast(send, recv, 11, ncclBfloat16, last, comm, nullptr));
    ok(ncclBcast(send, 12, ncclUint8, 0, comm, nullptr));
    ok(ncclReduce(send, send, 13, ncclInt64, ncclMax, last, comm, nullptr));
    ok(ncclGroupStart());
    ok(ncclAllGather(send, recv, 14, ncclFloat16, comm, nullptr));
    ok(ncclGroupStart());
    ok(ncclReduceScatter(send, recv, 15, ncclFloat64, ncclSum, comm, nullptr));
    ok(ncclGroupEnd());
    ok(ncclGroupEnd());
    ok(ncclAlltoAll(send, recv, 16, ncclInt32, comm, nullptr));
    ok(ncclGather(send, rank == 0 ? recv : nullptr, 17, ncclInt8, 0, comm, nullptr));
    ok(ncclScatter(rank == 0 ? send : nullptr, recv, 18, ncclUint32, 0, comm, nullptr));
    ok(ncclCommDestroy(comm));
}

void kinds_of_memory(ncclUniqueId id, int rank, int size) {
    char* const on_device = use_device(rank).send;
    void* pinned = nullptr;
    CUdeviceptr managed = 0;
    require(cuMemAllocHost_v2(&pinned, buffer_bytes) == CUDA_SUCCESS &&
            cuMemAllocManaged(&managed, buffer_bytes, CU_MEM_ATTACH_GLOBAL) == CUDA_SUCCESS);
    ncclComm_t comm = nullptr;
    ok(ncclCommInitRank(&comm, size, id, rank));
    for (void* const data : {static_cast<void*>(on_device + 64), pinned, reinterpret_cast<void*>(managed)}) {
        ok(ncclAllReduce(data, data, 4, ncclFloat32, ncclSum, comm, nullptr));
    }
    ok(ncclCommDestroy(comm));
}

// Each child has one call, whose count tells them apart.
void children(ncclUniqueId id, int rank, int size) {
    char* const data = use_device(rank).send;
    const auto use = [data](ncclComm_t child, size_t count) {
        if (!child) return;
        ok(ncclAllReduce(data, data, count, ncclInt32, ncclSum, child, nullptr));
        ok(ncclCommDestroy(child));
    };
    ncclComm_t comm = nullptr, child = nullptr;
    ok(ncclCommInitRankScalable(&comm, size, rank, 1, &id, nullptr));
    ok(ncclCommSplit(comm, rank % 2, -rank, &child, nullptr));  // split line
    use(child, 10 + rank % 2);
    ok(ncclGroupStart());
    ok(ncclCommSplit(comm, rank == 0 ? NCCL_SPLIT_NOCOLOR : 0, 0, &child, nullptr));
    ok(ncclGroupEnd());
    use(child, 20);
    if (int excluded = 1; rank != excluded) {
        ok(ncclCommShrink(comm, &excluded, 1, &child, nullptr, NCCL_SHRINK_DEFAULT));
        use(child, 30);
    }
    ok(ncclCommDestroy(comm));
}

void without_blocking(ncclUniqueId id, int rank, int size) {
    char* const data = use_device(rank).send;
    ncclConfig_t config = NCCL_CONFIG_WITH_BLOCKING(0);
    ncclComm_t comm = nullptr, child = nullptr;
    ok(ncclCommInitRankConfig(&comm, size, id, rank, &config));
    wait_until_ready(comm);
    ok(ncclCommSplit(comm, 0, 0, &child, nullptr));
    while (!child) wait_until_ready(comm);
    ok(ncclAllReduce(data, data, 40, ncclInt32, ncclSum, child, nullptr));
    wait_until_ready(child);
    ok(ncclCommDestroy(child));
    ok(ncclCommDestroy(comm));
}

// The real NCCL may never finish the wrong call, so nothing waits for it.
void short_count(ncclUniqueId id, int rank, int size) {
    char* const data = use_device(rank).send;
    ncclComm_t comm = nullptr;
    ok(ncclCommInitRank(&comm, size, id, rank));
    for (int step = 0; step < 5; ++step) {
        ok(ncclAllReduce(data, data, step == 4 && rank == 1 ? 77 : 100, ncclFloat32, ncclSum, comm, nullptr));
    }
    ok(ncclCommAbort(comm));
}

void bad_root(ncclUniqueId id, int rank, int size) {
    char* const data = use_device(rank).send;
    ncclComm_t comm = nullptr;
    ok(ncclCommInitRank(&comm, size, id, rank));
    require(ncclBcast(data, 1, ncclInt32, size, comm, nullptr) == ncclInvalidArgument);
    ok(ncclCommAbort(comm));
}

void one_process(int size) {
    std::vector<Buffers> buffers(size);
    std::vector<ncclComm_t> first(size), second(size);
    ncclUniqueId id;
    ok(ncclGetUniqueId(&id));
    ok(ncclGroupStart());
    for (int rank = 0; rank < size; ++rank) {
        buffers[rank] = use_device(rank);
        ok(ncclCommInitRank(&first[rank], size, id, rank));
    }
    ok(ncclGroupEnd());
    ok(ncclCommInitAll(second.data(), size, nullptr));
    for (const std::vector<ncclComm_t>& comms : {first, second}) {
        ok(ncclGroupStart());
        for (int rank = 0; rank < size; ++rank) {
            ok(ncclAllReduce(buffers[rank].send, buffers[rank].recv, 8, ncclFloat32, ncclSum, comms[rank], nullptr));
        }
        ok(ncclGroupEnd());
        for (ncclComm* const comm : comms) ok(ncclCommDestroy(comm));
    }
}

// Rank 0 makes the id after the fork, since NCCL starts a thread for it.
void run_rank(std::string_view scenario, int rank, int size, const int* pipe_ends) {
    ncclUniqueId id;
    if (rank == 0) ok(ncclGetUniqueId(&id));
    for (int peer = 1; rank == 0 && peer < size; ++peer) require(write(pipe_ends[1], &id, sizeof id) == sizeof id);
    if (rank > 0) require(read(pipe_ends[0], &id, sizeof id) == sizeof id);
    if (scenario == "every_collective") return every_collective(id, rank, size);
    if (scenario == "kinds_of_memory") return kinds_of_memory(id, rank, size);
    if (scenario == "children") return children(id, rank, size);
    if (scenario == "without_blocking") return without_blocking(id, rank, size);
    if (scenario == "short_count") return short_count(id, rank, size);
    require(scenario == "bad_root");
    bad_root(id, rank, size);
}

}  // namespace

int main(int argc, char** argv) {
    require(argc == 3);
    const std::string_view scenario = argv[1];
    const int size = std::atoi(argv[2]);
    if (scenario == "one_process") {
        one_process(size);
        return 0;
    }
    int pipe_ends[2];
    require(pipe(pipe_ends) == 0);
    for (int rank = 0; rank < size; ++rank) {
        if (fork() != 0) continue;
        run_rank(scenario, rank, size, pipe_ends);
        return 0;
    }
    int status = 0, failures = 0;
    while (wait(&status) > 0) failures += status != 0;
    return failures;
}
