// Making, splitting and ending communicators.
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <string_view>

#include "nccl/comm.hpp"

namespace stand_in {
namespace {

uint64_t hash_of(std::string_view text) { return std::hash<std::string_view>{}(text); }

uint64_t child_hash(uint64_t parent, uint64_t number, int color) {
    return hash_of(std::to_string(parent) + " " + std::to_string(number) + " " + std::to_string(color));
}

ncclComm* new_comm(const ncclConfig_t* config, const ncclComm* parent = nullptr) {
    auto* const comm = new ncclComm;
    comm->blocking = config ? config->blocking != 0 : !parent || parent->blocking;
    if (config && nccl_version() >= 22700 && config->commName)
        comm->member.name = (comm->name = config->commName).c_str();
    if (parent) {
        comm->context = parent->context;
    } else {
        cuCtxGetCurrent(&comm->context);
    }
    cuEventCreate(&comm->last_kernel, 0);
    return comm;
}

// `origin` is the end of the line that NCCL logs.
void bootstrap(ncclComm& comm, const char* function, const char* origin) {
    const OnDevice on_device{comm.context};
    const auto tell = [&](const char* stage) {
        const CUdevice device = device_of(comm);
        log(comm, "INIT", "%s comm %p rank %d nranks %d cudaDev %d nvmlDev %d busId %x %s - Init %s", function,
            static_cast<void*>(&comm), comm.member.rank, comm.member.size, device, device, 0x1b000 + device, origin,
            stage);
    };
    tell("START");
    if (!comm.links.connect(comm.member.hash, comm.member.rank, comm.member.size)) return;
    profiler::init(comm.member);
    comm.proxy.emplace(comm.member);
    tell("COMPLETE");
}

ncclResult_t init_rank(const char* function, ncclComm_t* made, int size, const ncclUniqueId& id, int rank,
                       const ncclConfig_t* config) {
    if (!made || rank < 0 || rank >= size) return ncclInvalidArgument;
    ncclComm* const comm = *made = new_comm(config);
    comm->member.hash = hash_of({id.internal, sizeof id.internal});
    comm->member.rank = rank;
    comm->member.size = size;
    return run_in_group(comm, [=] {
        char origin[32];
        std::snprintf(origin, sizeof origin, "commId 0x%lx", comm->member.hash);
        bootstrap(*comm, function, origin);
    });
}

// The program gets a child only when it is ready.
void make_child(const char* function, ncclComm& parent, ncclComm& child, int color, int key, ncclComm_t* made) {
    char origin[96];
    std::snprintf(origin, sizeof origin, "parent %p splitCount %lu color %d key %d", static_cast<void*>(&parent),
                  parent.children, color, key);
    child.member.hash = child_hash(parent.member.hash, parent.children, color);
    bootstrap(child, function, origin);
    std::atomic_ref{* made} = &child;
}

void reclaim(ncclComm* comm) {
    while (comm->state == ncclInProgress) std::this_thread::sleep_for(std::chrono::milliseconds{1});
    cuEventSynchronize(comm->last_kernel);
    if (comm->proxy) {
        comm->proxy->stop(comm->aborted);
        profiler::finalize(comm->member);
    }
    // A graph may still hold one of its kernels.
    if (!comm->host_stream) delete comm;
}

}  // namespace
}  // namespace stand_in

using namespace stand_in;

ncclResult_t ncclGetVersion(int* version) {
    *version = nccl_version();
    return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
    switch (result) {
        case ncclSuccess: return "no error";
        case ncclInvalidArgument: return "invalid argument (run with NCCL_DEBUG=WARN for details)";
        case ncclInvalidUsage: return "invalid usage (run with NCCL_DEBUG=WARN for details)";
        case ncclInProgress: return "NCCL operation in progress";
    }
    return "unknown result code";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
    *id = {};
    return getentropy(id->internal, 16) == 0 ? ncclSuccess : ncclInvalidUsage;
}

ncclResult_t ncclCommInitRank(ncclComm_t* made, int size, ncclUniqueId id, int rank) {
    return init_rank(__func__, made, size, id, rank, nullptr);
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* made, int size, ncclUniqueId id, int rank, ncclConfig_t* config) {
    return init_rank(__func__, made, size, id, rank, config);
}

ncclResult_t ncclCommInitRankScalable(ncclComm_t* made, int size, int rank, int, ncclUniqueId* ids,
                                      ncclConfig_t* config) {
    return init_rank(__func__, made, size, ids[0], rank, config);
}

ncclResult_t ncclCommInitAll(ncclComm_t* made, int size, const int* devices) {
    ncclUniqueId id;
    ncclGetUniqueId(&id);
    ncclGroupStart();
    for (int rank = 0; rank < size; ++rank) {
        CUcontext context = nullptr;
        cuDevicePrimaryCtxRetain(&context, devices ? devices[rank] : rank);
        const OnDevice on_device{context};
        init_rank(__func__, &made[rank], size, id, rank, nullptr);
    }
    return ncclGroupEnd();
}

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t* made, ncclConfig_t* config) {
    *made = nullptr;
    ncclComm* const child = color == NCCL_SPLIT_NOCOLOR ? nullptr : new_comm(config, comm);
    return run_in_group(comm, [=] {
        ++comm->children;
        const int own[] = {color, key};
        const std::optional<Blocks> all = comm->links.all_gather(bootstrap_lane, own, sizeof own);
        if (!all || !child) return;
        child->member.size = 0;
        for (int peer = 0; peer < comm->member.size; ++peer) {
            int theirs[2];
            std::memcpy(theirs, (*all)[peer].data(), sizeof theirs);
            if (theirs[0] != color) continue;
            ++child->member.size;
            child->member.rank += std::pair{theirs[1], peer} < std::pair{key, comm->member.rank};
        }
        make_child("ncclCommSplit", *comm, *child, color, key, made);
    });
}

ncclResult_t ncclCommShrink(ncclComm_t comm, int* excluded, int count, ncclComm_t* made, ncclConfig_t* config, int) {
    *made = nullptr;
    ncclComm* const child = new_comm(config, comm);
    const int rank = comm->member.rank;
    child->member.rank = rank - std::count_if(excluded, excluded + count, [&](int other) { return other < rank; });
    child->member.size = comm->member.size - count;
    return run_in_group(comm, [=] {
        ++comm->children;
        make_child("ncclCommShrink", *comm, *child, 0, rank, made);
    });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
    *state = comm->state;
    return ncclSuccess;
}

ncclResult_t ncclCommCount(ncclComm_t comm, int* size) {
    *size = comm->member.size;
    return ncclSuccess;
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int* rank) {
    *rank = comm->member.rank;
    return ncclSuccess;
}

// It waits for the communicator's kernels, and so hangs with them.
ncclResult_t ncclCommDestroy(ncclComm_t comm) {
    return comm ? run_in_group(nullptr, [comm] { reclaim(comm); }) : ncclSuccess;
}

// Its kernels end at once, also within a group.
ncclResult_t ncclCommAbort(ncclComm_t comm) {
    if (!comm) return ncclSuccess;
    comm->aborted = true;
    comm->links.abort();
    return run_in_group(nullptr, [comm] { reclaim(comm); });
}
