// From a group's tasks to a kernel. The kernel is a host function on the stream, which blocks where a real one spins.
#include <algorithm>

#include "driver/graph_roots.hpp"
#include "nccl/comm.hpp"

namespace stand_in {
namespace {

// The parts of a kernel run in turn: each collective, and then all messages together.
using Parts = std::vector<std::shared_ptr<Stamps>>;

struct Plan {
    ncclComm& comm;
    std::vector<Task> tasks;
    bool captured = false;
    Parts parts;  // of the launch or replay that comes next

    [[nodiscard]] size_t collectives() const { return std::ranges::count(tasks, false, &Task::is_message); }
    [[nodiscard]] bool is_watched() const { return tasks.front().mask & profiler::kernel_channel; }

    void renew_parts() {
        parts.resize(std::min(collectives() + 1, tasks.size()));
        std::ranges::generate(parts, [] { return std::make_shared<Stamps>(); });
    }
};

using PlanPtr = std::shared_ptr<Plan>;

void run_kernel(const Plan& plan) {
    ncclComm& comm = plan.comm;
    for (size_t part = 0; part < plan.parts.size() && !comm.aborted; ++part) {
        comm.proxy->stamp(plan.parts[part]->started_ns);
        const bool finished = part < plan.collectives() ? run_collective(comm.links, comm.member.rank, plan.tasks[part])
                                                        : run_messages(comm.links, comm.member.rank, plan.tasks);
        if (finished) comm.proxy->stamp(plan.parts[part]->finished_ns);
    }
}

// A message to oneself has an event, but no channel reports on it.
void post_to_proxy(const Plan& plan, const std::vector<void*>& events) {
    std::vector<Watch> watches(plan.parts.size());
    for (size_t index = 0; index < plan.tasks.size(); ++index) {
        const Task& task = plan.tasks[index];
        if (task.is_message() && task.root == plan.comm.member.rank) continue;
        const size_t part = std::min(index, plan.collectives());
        watches[part].stamps = plan.parts[part];
        for (uint8_t id = 0; id < task.channels(); ++id) watches[part].channels.push_back({events[index], id});
    }
    for (Watch& watch : watches) {
        if (watch.stamps) plan.comm.proxy->post(std::move(watch));
    }
}

// NCCL's hostStreamPlanTask. The proxy has the work before the tasks' events stop, so a channel may start first.
void announce(const Plan& plan) {
    ncclComm& comm = plan.comm;
    void* const group_event = profiler::start_group(comm.member, plan.tasks.front().mask);
    std::vector<void*> events;
    events.reserve(plan.tasks.size());
    for (const Task& task : plan.tasks) {
        events.push_back(
            profiler::start_task(comm.member, task, group_event, comm.seq_numbers[static_cast<int>(task.function)]++));
    }
    if (plan.is_watched()) post_to_proxy(plan, events);
    if (plan.is_watched() || nccl_version() < 22700) ++comm.op_count;
    for (void* const event : events) profiler::stop(event);
    profiler::stop(group_event);
}

template <void (*Action)(const Plan&)>
void once(void* held) {
    const std::unique_ptr<PlanPtr> plan{static_cast<PlanPtr*>(held)};
    Action(**plan);
}

// Without kernel channels in the mask there is no proxy work, and so nothing tells of a replay.
void capture(const PlanPtr& plan, CUstream stream) {
    if (!plan->comm.host_stream) cuStreamCreate(&plan->comm.host_stream, CU_STREAM_NON_BLOCKING);
    auto* const kept = new Plan{*plan};
    const auto start_replay = [](void* replayed) {
        auto& each = *static_cast<Plan*>(replayed);
        each.renew_parts();
        if (each.is_watched()) announce(each);
    };
    stand_in_add_graph_root(stream, start_replay, kept);
    cuLaunchHostFunc(
        stream, [](void* replayed) { run_kernel(*static_cast<Plan*>(replayed)); }, kept);
}

// The proxy must get its work in the kernels' order, so a call behind a replay that has not started is announced later,
// on the driver's thread.
bool announce_behind_replays(const PlanPtr& plan, CUstream stream) {
    CUstream_st* const host_stream = plan->comm.host_stream;
    if (!host_stream || !plan->is_watched()) return false;
    CUevent event = nullptr;
    cuEventCreate(&event, 0);
    stand_in_record_graph_roots(event);
    cuStreamWaitEvent(host_stream, event, 0);
    const bool is_behind = cuStreamQuery(host_stream) != CUDA_SUCCESS;
    if (is_behind) {
        cuLaunchHostFunc(host_stream, once<announce>, new PlanPtr{plan});
        cuEventRecord(event, host_stream);
        cuStreamWaitEvent(stream, event, 0);
    }
    cuEventDestroy_v2(event);
    return is_behind;
}

// Larger collectives come first. A message to oneself in place is dropped, after its event at the API.
void schedule(std::vector<Task>& tasks, int rank) {
    std::ranges::stable_sort(tasks, std::greater{},
                             [](const Task& task) { return task.is_message() ? 0 : task.bytes(); });
    const std::vector<Task> all = tasks;
    std::erase_if(tasks, [&](const Task& task) {
        return task.is_message() && task.root == rank && std::ranges::any_of(all, [&](const Task& other) {
                   return other.is_message() && other.root == rank && other.function != task.function &&
                          other.recv == task.recv;
               });
    });
}

}  // namespace

void launch(ncclComm& comm, std::vector<Task> tasks) {
    const OnDevice on_device{comm.context};
    std::vector<CUstream> streams;
    streams.reserve(tasks.size());
    for (const Task& task : tasks) streams.push_back(task.stream);
    schedule(tasks, comm.member.rank);
    if (tasks.empty()) return;

    CUstream_st* const stream = streams.front();
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    cuStreamIsCapturing(stream, &status);
    const auto plan = std::make_shared<Plan>(Plan{comm, std::move(tasks), status == CU_STREAM_CAPTURE_STATUS_ACTIVE});
    if (plan->captured) {
        void* const launch_event = profiler::start_kernel_launch(comm.member, plan->tasks.front());
        capture(plan, stream);
        profiler::stop(launch_event);
        return;
    }

    // A communicator runs one kernel at a time, and that follows all of its calls' streams.
    cuStreamWaitEvent(stream, comm.last_kernel, 0);
    for (CUstream_st* const other : streams) {
        cuEventRecord(comm.last_kernel, other);
        cuStreamWaitEvent(stream, comm.last_kernel, 0);
    }
    plan->renew_parts();
    const bool is_announced = announce_behind_replays(plan, stream);
    void* const launch_event = profiler::start_kernel_launch(comm.member, plan->tasks.front());
    cuLaunchHostFunc(stream, once<run_kernel>, new PlanPtr{plan});
    profiler::stop(launch_event);
    if (!is_announced) announce(*plan);
    cuEventRecord(comm.last_kernel, stream);
    for (CUstream_st* const other : streams) cuStreamWaitEvent(other, comm.last_kernel, 0);
}

}  // namespace stand_in
