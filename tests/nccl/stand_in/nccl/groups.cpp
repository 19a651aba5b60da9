// Every call is in a group, if only in one of its own. Nothing is launched before the outermost one ends.
#include <algorithm>
#include <utility>

#include "nccl/comm.hpp"

namespace stand_in {
namespace {

struct Group {
    int depth = 0;
    ncclResult_t error = ncclSuccess;
    std::vector<ncclComm*> comms;
    std::vector<std::function<void()>> jobs;
};

// NCCL counts this event's depth apart, and ncclGroupStart does not raise it. So a group that is nested after the first
// call stops the event before the launch, and the next call starts another.
struct ApiEvent {
    int depth = 0;
    void* handle = nullptr;
};

thread_local Group open_group;
thread_local ApiEvent api_event;

void join(ncclComm& comm) {
    if (std::ranges::count(open_group.comms, &comm) == 0) open_group.comms.push_back(&comm);
}

void run(const Group& group) {
    { const std::vector<std::jthread> threads(group.jobs.begin(), group.jobs.end()); }
    for (ncclComm* const comm : group.comms) {
        if (!comm->tasks.empty()) launch(*comm, std::exchange(comm->tasks, {}));
    }
    for (ncclComm* const comm : group.comms) comm->state = ncclSuccess;
}

ncclResult_t finish(Group group) {
    if (group.error != ncclSuccess) {
        for (ncclComm* const comm : group.comms) comm->tasks.clear();
    } else if (std::ranges::all_of(group.comms, &ncclComm::blocking)) {
        run(group);
    } else {
        for (ncclComm* const comm : group.comms) comm->state = ncclInProgress;
        std::thread{run, group}.detach();
        group.error = ncclInProgress;
    }
    return group.error;
}

ncclResult_t end_group() {
    if (open_group.depth == 0) return ncclInvalidUsage;
    void* const ending = api_event.depth > 0 && --api_event.depth == 0 ? api_event.handle : nullptr;
    profiler::record(ending, profiler::group_end_api_start);
    const ncclResult_t result = --open_group.depth > 0 ? ncclSuccess : finish(std::exchange(open_group, {}));
    profiler::stop(ending);
    return result;
}

void append(ncclComm& comm, Task task, const char* api_function) {
    join(comm);
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    cuStreamIsCapturing(task.stream, &status);
    const bool captured = status == CU_STREAM_CAPTURE_STATUS_ACTIVE;
    task.mask = profiler::current_mask();
    if (api_event.depth == 0) {
        api_event = {open_group.depth, profiler::start_group_api(comm.member, task.mask, captured, open_group.depth)};
        profiler::record(api_event.handle, profiler::group_start_api_stop);
    }
    task.group_api_event = api_event.handle;
    task.api_event = profiler::start_api(comm.member, task, api_function, captured);
    comm.tasks.push_back(task);
    profiler::stop(task.api_event);
}

// NCCL has no kernels for these calls. Their events at the API bear the call's name.
void append_as_messages(ncclComm& comm, const Task& call) {
    const auto message = [&](Function direction, const void* buffer, int block, int peer) {
        void* const start = static_cast<std::byte*>(const_cast<void*>(buffer)) + block * call.bytes();
        append(comm, {direction, nullptr, start, call.count, call.type, ncclSum, peer, call.stream}, call.name());
    };
    const bool to_all = call.function == Function::all_to_all, is_root = comm.member.rank == call.root;
    if (call.function == Function::gather) message(Function::send, call.send, 0, call.root);
    for (int peer = 0; peer < comm.member.size; ++peer) {
        if (to_all || (is_root && call.function == Function::scatter)) message(Function::send, call.send, peer, peer);
        if (to_all || (is_root && call.function == Function::gather)) message(Function::recv, call.recv, peer, peer);
    }
    if (call.function == Function::scatter) message(Function::recv, call.recv, 0, call.root);
}

ncclResult_t add_call(ncclComm* comm, const Task& call) {
    if (!comm || comm->state != ncclSuccess || call.root < 0 || call.root >= comm->member.size ||
        call.type >= ncclNumTypes || call.op > ncclAvg) {
        return ncclInvalidArgument;
    }
    log(*comm, "COLL",
        "%s: opCount %lx sendbuff %p recvbuff %p count %zu datatype %d op %d root %d comm %p [nranks=%d] stream %p",
        call.name(), comm->op_count.load(), call.send, call.recv, call.count, call.type, call.op, call.root,
        static_cast<void*>(comm), comm->member.size, static_cast<void*>(call.stream));
    if (call.count == 0 && !call.is_message()) return ncclSuccess;
    if (comm->member.size == 1 && !call.is_message()) {
        const OnDevice on_device{comm->context};
        cuMemcpyAsync(reinterpret_cast<CUdeviceptr>(call.recv), reinterpret_cast<CUdeviceptr>(call.send), call.bytes(),
                      call.stream);
    } else if (call.function >= Function::all_to_all) {
        append_as_messages(*comm, call);
    } else {
        append(*comm, call, call.name());
    }
    return ncclSuccess;
}

}  // namespace

ncclResult_t run_in_group(ncclComm* comm, std::function<void()> job) {
    ++open_group.depth;
    if (comm) join(*comm);
    open_group.jobs.push_back(std::move(job));
    return end_group();
}

ncclResult_t enqueue(ncclComm* comm, const Task& call) {
    ++open_group.depth;
    if (api_event.depth > 0) ++api_event.depth;
    const ncclResult_t added = add_call(comm, call);
    if (added != ncclSuccess) open_group.error = added;
    const ncclResult_t ended = end_group();
    return added != ncclSuccess ? added : ended;
}

}  // namespace stand_in

ncclResult_t ncclGroupStart() {
    ++stand_in::open_group.depth;
    return ncclSuccess;
}

ncclResult_t ncclGroupEnd() { return stand_in::end_group(); }
