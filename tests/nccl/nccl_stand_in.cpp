// A stand-in for NCCL, for machines without a GPU. Ranks meet through files, so making and splitting communicators
// behaves as in NCCL. Collectives move no data: they print their arguments, which shows that the hooks pass them on.
#include <nccl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <string>
#include <utility>
#include <vector>

struct ncclComm {
    std::string prefix;  // of its files
    int rank = 0;
    int size = 1;
    bool blocking = true;
    int children = 0;
    std::function<void()> unfinished;
};

namespace {

thread_local int group_depth = 0;
thread_local std::vector<std::function<void()>> at_group_end;

void run_or_defer(std::function<void()> work) { group_depth > 0 ? at_group_end.push_back(std::move(work)) : work(); }

void publish(const std::string& prefix, int rank, const std::string& text) {
    if (symlink(text.c_str(), (prefix + "." + std::to_string(rank)).c_str()) != 0) std::abort();
}

std::string await(const std::string& prefix, int rank) {
    char text[64] = {};
    while (readlink((prefix + "." + std::to_string(rank)).c_str(), text, sizeof text - 1) < 0) usleep(1000);
    return text;
}

ncclResult_t print(const char* name, ncclComm_t comm, const void* send, const void* recv, size_t count, int type,
                   int op, int root, cudaStream_t stream) {
    if (!comm || root >= comm->size) return ncclInvalidArgument;
    const auto distance = send && recv ? static_cast<const char*>(recv) - static_cast<const char*>(send) : 0;
    std::printf("stand-in %d/%d %s %td %zu %d %d %d %p\n", comm->rank, comm->size, name, distance, count, type, op,
                root, static_cast<void*>(stream));
    std::fflush(stdout);
    return ncclSuccess;
}

}  // namespace

ncclResult_t ncclGetVersion(int* version) {
    *version = NCCL_VERSION_CODE;
    return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t) { return "invalid argument (stand-in)"; }

// The files go in the working folder.
ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
    static int made = 0;
    *id = {};
    std::snprintf(id->internal, sizeof id->internal, "nccl-stand-in-%d-%d", getpid(), made++);
    return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* made, int size, ncclUniqueId id, int rank, ncclConfig_t* config) {
    ncclComm* const comm = *made = new ncclComm{id.internal, rank, size, !config || config->blocking != 0};
    publish(comm->prefix, rank, "here");
    run_or_defer([comm] {
        for (int peer = 0; peer < comm->size; ++peer) await(comm->prefix, peer);
    });
    return comm->blocking ? ncclSuccess : ncclInProgress;
}

// These go through exported functions, as some of NCCL's do, and so through the hooks again.
ncclResult_t ncclCommInitRank(ncclComm_t* made, int size, ncclUniqueId id, int rank) {
    return ncclCommInitRankConfig(made, size, id, rank, nullptr);
}

ncclResult_t ncclCommInitRankScalable(ncclComm_t* made, int size, int rank, int, ncclUniqueId* ids,
                                      ncclConfig_t* config) {
    return ncclCommInitRankConfig(made, size, ids[0], rank, config);
}

ncclResult_t ncclCommInitAll(ncclComm_t* made, int size, const int*) {
    ncclUniqueId id;
    ncclGetUniqueId(&id);
    ncclGroupStart();
    for (int rank = 0; rank < size; ++rank) ncclCommInitRank(&made[rank], size, id, rank);
    return ncclGroupEnd();
}

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t* made, ncclConfig_t*) {
    const std::string prefix = comm->prefix + "-" + std::to_string(comm->children++);
    publish(prefix, comm->rank, std::to_string(color) + " " + std::to_string(key));
    *made = nullptr;
    const auto finish = [=] {
        int rank = 0, size = 0;
        for (int peer = 0; peer < comm->size; ++peer) {
            const std::string text = await(prefix, peer);
            if (std::stoi(text) != color) continue;
            ++size;
            rank += std::pair{std::stoi(text.substr(text.find(' '))), peer} < std::pair{key, comm->rank};
        }
        if (color != NCCL_SPLIT_NOCOLOR) *made = new ncclComm{prefix + "c" + std::to_string(color), rank, size};
    };
    if (comm->blocking) {
        run_or_defer(finish);
        return ncclSuccess;
    }
    comm->unfinished = finish;
    return ncclInProgress;
}

ncclResult_t ncclCommShrink(ncclComm_t comm, int* excluded, int count, ncclComm_t* made, ncclConfig_t*, int) {
    const auto below = std::count_if(excluded, excluded + count, [&](int rank) { return rank < comm->rank; });
    *made = new ncclComm{comm->prefix + "-shrunk", comm->rank - static_cast<int>(below), comm->size - count};
    return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
    if (comm->unfinished) std::exchange(comm->unfinished, nullptr)();
    *state = ncclSuccess;
    return ncclSuccess;
}

ncclResult_t ncclCommCount(ncclComm_t comm, int* size) {
    *size = comm->size;
    return ncclSuccess;
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int* rank) {
    *rank = comm->rank;
    return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
    delete comm;
    return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) { return ncclCommDestroy(comm); }

ncclResult_t ncclGroupStart() {
    ++group_depth;
    return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
    if (--group_depth > 0) return ncclSuccess;
    for (const auto& work : std::exchange(at_group_end, {})) work();
    return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* send, void* recv, size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream) {
    return print(__func__, comm, send, recv, count, type, op, -1, stream);
}

ncclResult_t ncclReduceScatter(const void* send, void* recv, size_t count, ncclDataType_t type, ncclRedOp_t op,
                               ncclComm_t comm, cudaStream_t stream) {
    return print(__func__, comm, send, recv, count, type, op, -1, stream);
}

ncclResult_t ncclReduce(const void* send, void* recv, size_t count, ncclDataType_t type, ncclRedOp_t op, int root,
                        ncclComm_t comm, cudaStream_t stream) {
    return print(__func__, comm, send, recv, count, type, op, root, stream);
}

ncclResult_t ncclBroadcast(const void* send, void* recv, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                           cudaStream_t stream) {
    return print(__func__, comm, send, recv, count, type, -1, root, stream);
}

ncclResult_t ncclBcast(void* data, size_t count, ncclDataType_t type, int root, ncclComm_t comm, cudaStream_t stream) {
    return ncclBroadcast(data, data, count, type, root, comm, stream);
}

ncclResult_t ncclGather(const void* send, void* recv, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                        cudaStream_t stream) {
    return print(__func__, comm, send, recv, count, type, -1, root, stream);
}

ncclResult_t ncclScatter(const void* send, void* recv, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                         cudaStream_t stream) {
    return print(__func__, comm, send, recv, count, type, -1, root, stream);
}

ncclResult_t ncclAllGather(const void* send, void* recv, size_t count, ncclDataType_t type, ncclComm_t comm,
                           cudaStream_t stream) {
    return print(__func__, comm, send, recv, count, type, -1, -1, stream);
}

ncclResult_t ncclAlltoAll(const void* send, void* recv, size_t count, ncclDataType_t type, ncclComm_t comm,
                          cudaStream_t stream) {
    return print(__func__, comm, send, recv, count, type, -1, -1, stream);
}
