#include "analysis/whereabouts.hpp"

#include <algorithm>
#include <string_view>

#include "analysis/unwinding.hpp"

namespace lockstep {
namespace {

constexpr size_t most_threads = 3;
constexpr size_t most_frames = 16;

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
    threads.resize(std::min(threads.size(), most_threads));
    return threads;
}

bool is_inside_mpi(const Trace& trace, ProcessId process) {
    const std::vector<const ThreadStack*> threads = telling_threads(trace, process);
    if (threads.empty()) return false;
    for (const SiteId id : trace.stacks[threads.front()->stack]) {
        const Site& frame = trace.sites[id];
        if (frame.role == FrameRole::own) break;
        if (std::string_view{frame.module}.substr(frame.module.rfind('/') + 1).starts_with("libmpi")) return true;
    }
    return false;
}

std::vector<SiteId> telling_frames(const Trace& trace, StackId stack) {
    if (stack == no_id) return {};
    const bool any_own = own_frame_of(trace, stack) != no_id;
    std::vector<SiteId> frames;
    for (const SiteId frame : trace.stacks[stack]) {
        const bool tells = !any_own || frames.empty() || trace.sites[frame].role != FrameRole::inner;
        // A recursion would fill the room.
        if (tells && std::ranges::count(frames, frame) == 0) frames.push_back(frame);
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
