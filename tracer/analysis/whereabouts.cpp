#include "analysis/whereabouts.hpp"

#include <algorithm>
#include <string_view>

#include "analysis/unwinding.hpp"

namespace lockstep {
namespace {

constexpr size_t most_threads = 3;
constexpr size_t most_frames = 16;

std::string_view module_name(const Site& frame) {
    return std::string_view{frame.module}.substr(frame.module.rfind('/') + 1);
}

std::vector<std::string_view> libraries_below_own_code(const Trace& trace, ProcessId process) {
    const std::vector<const ThreadStack*> threads = telling_threads(trace, process);
    std::vector<std::string_view> names;
    for (size_t depth = 0; !threads.empty() && depth < trace.stacks[threads.front()->stack].size(); ++depth) {
        const Site& frame = trace.sites[trace.stacks[threads.front()->stack][depth]];
        if (frame.role == FrameRole::own) return names;
        names.push_back(module_name(frame));
    }
    return {};
}

}  // namespace

std::vector<const ThreadStack*> telling_threads(const Trace& trace, ProcessId id) {
    const Process& process = trace.processes[id];
    if (!process.snapshot) return {};
    const CallRef abandoned = abandoned_call(trace, id);
    const CallIndex calls =
        abandoned ? abandoned.index : std::min(process.calls.size(), first_unwinding_call(trace, id));
    if (calls > 0 && process.snapshot->time_ns < process.calls.enter_ns(calls - 1)) return {};
    if (abandoned && process.snapshot->time_ns > trace.enter_ns(abandoned)) return {};
    const uint32_t caller = calls > 0 ? process.context_of(calls - 1).thread : 0;
    std::vector<const ThreadStack*> threads;
    for (const ThreadStack& thread : process.snapshot->threads) {
        const bool tells = thread.thread == 0 || thread.thread == caller || own_frame_of(trace, thread.stack) != no_id;
        if (tells && thread.stack != no_id)
            threads.insert(thread.thread == caller ? threads.begin() : threads.end(), &thread);
    }
    // A thread that waits for a lock may be waiting for another, as at the end of a parallel loop.
    if (!threads.empty() && threads.front()->activity == Activity::lock) {
        const auto busy = std::ranges::find(threads, Activity::computing, &ThreadStack::activity);
        if (busy != threads.end()) std::rotate(threads.begin(), busy, busy + 1);
    }
    threads.resize(std::min(threads.size(), most_threads));
    return threads;
}

bool is_inside_mpi(const Trace& trace, ProcessId process) {
    return std::ranges::any_of(libraries_below_own_code(trace, process),
                               [](std::string_view name) { return name.starts_with("libmpi"); });
}

bool is_inside_library(const Trace& trace, ProcessId process) {
    return std::ranges::any_of(libraries_below_own_code(trace, process),
                               [](std::string_view name) { return !name.starts_with("libc.so"); });
}

bool is_inside_device_library(const Trace& trace, ProcessId process) {
    const auto waits_for_device = [&](SiteId id) {
        constexpr std::string_view libraries[] = {"libcuda", "libnccl", "libtorch_cuda", "libc10_cuda"};
        const Site& frame = trace.sites[id];
        return std::ranges::any_of(libraries,
                                   [&](std::string_view name) { return module_name(frame).starts_with(name); }) ||
               frame.function.ends_with("Synchronize") || frame.function.ends_with("synchronize");
    };
    const std::vector<const ThreadStack*> threads = telling_threads(trace, process);
    return !threads.empty() && std::ranges::any_of(trace.stacks[threads.front()->stack], waits_for_device);
}

bool is_seen_apart_from_device(const Trace& trace, ProcessId process) {
    return !telling_threads(trace, process).empty() && !is_inside_device_library(trace, process);
}

StackId last_stack_of(const Trace& trace, ProcessId id) {
    if (const Failure* const failure = failure_of(trace.processes[id])) return failure->stack;
    const std::vector<const ThreadStack*> threads = telling_threads(trace, id);
    if (!threads.empty()) return threads.front()->stack;
    const CallLog& calls = trace.processes[id].calls;
    const CallRef last{id, calls.size() - 1};
    return !calls.empty() && trace.fingerprint(last).op == Op::abort ? trace.context(last).stack : no_id;
}

std::vector<SiteId> telling_frames(const Trace& trace, StackId stack) {
    if (stack == no_id) return {};
    const bool any_own = own_frame_of(trace, stack) != no_id;
    std::vector<SiteId> frames;
    const std::vector<SiteId>& all = trace.stacks[stack];
    for (size_t depth = 0; depth < all.size(); ++depth) {
        const Site& frame = trace.sites[all[depth]];
        const bool is_innermost = depth == 0 && !module_name(frame).starts_with("libc.so");
        // Such as Queue.get.
        const bool is_called_by_user =
            depth + 1 < all.size() && trace.sites[all[depth + 1]].role == FrameRole::own && frame.file.ends_with(".py");
        const bool tells = !any_own || frame.role != FrameRole::inner || is_innermost || is_called_by_user;
        // A recursion would fill the room.
        if (tells && std::ranges::count(frames, all[depth]) == 0) frames.push_back(all[depth]);
    }
    // Frameworks are deep, and the user's frames must stay.
    for (size_t at = frames.size(); at-- > 1 && frames.size() > most_frames;) {
        if (trace.sites[frames[at]].role != FrameRole::own) frames.erase(frames.begin() + static_cast<ptrdiff_t>(at));
    }
    frames.resize(std::min(frames.size(), most_frames));
    return frames;
}

SiteId own_frame_of(const Trace& trace, StackId stack) {
    if (stack == no_id) return no_id;
    const std::vector<SiteId>& frames = trace.stacks[stack];
    const auto own = std::ranges::find(frames, FrameRole::own, [&](SiteId frame) { return trace.sites[frame].role; });
    return own == frames.end() ? no_id : *own;
}

}  // namespace lockstep
