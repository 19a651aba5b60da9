#include "analysis/stack_groups.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "analysis/call_fields.hpp"
#include "analysis/whereabouts.hpp"
#include "analysis/wording/places.hpp"
#include "model/text.hpp"

namespace lockstep {
namespace {

// A rank that stands still is sampled every few seconds.
constexpr int64_t fresh_for_ns = 15'000'000'000;

std::string thread_state(const ThreadStack& thread) {
    std::string how = thread.ran ? "in a loop that waits" : "blocked";
    switch (thread.activity) {
        case Activity::unknown: break;
        case Activity::computing: return "computing";
        case Activity::sleeping: return thread.ran ? "in a loop that sleeps" : "sleeping";
        case Activity::lock: return how + " on a lock";
        case Activity::disk: return how + " on a disk";
        case Activity::socket: return how + " on a socket";
        case Activity::other_wait: return how;
    }
    return "";
}

std::string joined(const std::string& first, const std::string& second) {
    return first.empty() || second.empty() ? first + second : first + "; " + second;
}

bool samples_hold(const Process& process, Fate fate) {
    if (!process.snapshot || fate == Fate::finished) return false;
    const int64_t time_ns = process.snapshot->time_ns;
    if (is_alive(fate) && process.last_seen_ns - time_ns < fresh_for_ns) return true;
    return (process.calls.empty() || process.calls.enter_ns(process.calls.size() - 1) <= time_ns) &&
           std::ranges::all_of(process.waits, [&](const Wait& wait) { return wait.since_ns <= time_ns; });
}

// Without peer and tag, which would give each rank of a ring a branch of its own.
std::string call_waited_in(const Trace& trace, const Standing& standing) {
    const std::string path = at_path(trace, standing.site, standing.stack);
    const std::string call = standing.text.substr(0, standing.text.find(path.empty() ? ", " : path));
    return standing.queued ? call + ", on the GPU" : call;
}

// Whether the sample was taken inside the call that the process waits in, or before that began.
bool adds_nothing_to_call(const Trace& trace, const Snapshot& snapshot, StackId sample, const Standing& standing) {
    if (standing.queued || standing.site == no_id) return false;
    const SiteId line = own_frame_of(trace, sample);
    return snapshot.time_ns < standing.until_ns - standing.for_ns ||
           (line != no_id && trace.sites[line].location() == trace.sites[standing.site].location());
}

class Grouping {
public:
    Grouping(const Trace& trace, bool all) : trace_{trace}, all_{all} {}

    void add(ProcessId id, const Standing& standing) {
        const Process& process = trace_.processes[id];
        const std::string ending = is_alive(standing.fate) ? "" : ending_text(process.ending);
        const Failure* const failure =
            process.snapshot && process.snapshot->failure ? &*process.snapshot->failure : nullptr;
        const bool has_failed = failure != nullptr && !(failure->unwinding && samples_hold(process, standing.fate));
        if (has_failed) join(id, true, place_of(failure->stack), failure_text(*failure), nullptr, failure);
        bool has_leader = has_failed;
        if (samples_hold(process, standing.fate)) {
            for (const ThreadStack& thread : process.snapshot->threads) {
                if (thread.stack == no_id || (has_failed && thread.thread == failure->thread)) continue;
                const bool leads = thread.thread == 0 && !std::exchange(has_leader, true);
                if (leads && standing.blocked && failure == nullptr) {
                    join_waiting(id, standing, &thread, ending);
                } else if (leads) {
                    const std::string cause = failure != nullptr ? "after it " + failure_text(*failure) : "";
                    join(id, true, place_of(thread.stack), joined(joined(thread_state(thread), cause), ending), &thread,
                         failure);
                } else if (all_ || place_of(thread.stack).is_users) {
                    join(id, false, place_of(thread.stack), thread_state(thread), &thread, nullptr);
                }
            }
        }
        if (has_leader) return;
        if (standing.blocked) return join_waiting(id, standing, nullptr, ending);
        join(id, true, place_of(no_id), standing.fate == Fate::finished ? ending : joined("no stack", ending), nullptr,
             nullptr);
    }

    std::vector<StackGroup> finish() && {
        for (StackGroup& group : groups_)
            std::ranges::stable_sort(group.processes, {}, [&](ProcessId id) { return trace_.processes[id].rank; });
        std::ranges::stable_sort(groups_, {}, [&](const StackGroup& group) {
            return std::tuple{group.world, !group.leading,
                              group.failure != nullptr ? group.failure->time_ns : std::numeric_limits<int64_t>::max(),
                              group.processes.size(), trace_.processes[group.processes.front()].rank};
        });
        return std::move(groups_);
    }

private:
    // A stack as it is shown. Those that read the same have the same number.
    struct Place {
        std::vector<const Site*> frames;
        size_t number = 0;
        bool is_users = false;
    };

    // A call that has only a site has no stack.
    const Place& place_of(StackId stack, SiteId site = no_id) {
        const auto [known, is_new] = places_.try_emplace({stack, stack == no_id ? site : no_id});
        Place& place = known->second;
        if (!is_new) return place;
        if (stack != no_id) {
            for (const SiteId frame : trace_.stacks[stack]) place.frames.push_back(&trace_.sites[frame]);
        } else if (site != no_id) {
            place.frames.push_back(&trace_.sites[site]);
        }
        std::ranges::reverse(place.frames);
        place.is_users = std::ranges::count(place.frames, FrameRole::own, &Site::role) > 0;
        if (!all_ && place.is_users)
            std::erase_if(place.frames, [](const Site* frame) { return frame->role == FrameRole::inner; });
        std::string text;
        for (const Site* const frame : place.frames) text += frame_label(*frame, all_) + '\n';
        place.number = numbers_.try_emplace(std::move(text), numbers_.size()).first->second;
        return place;
    }

    void join_waiting(ProcessId id, const Standing& standing, const ThreadStack* thread, const std::string& ending) {
        const bool by_path = thread == nullptr || (!all_ && adds_nothing_to_call(trace_, *trace_.processes[id].snapshot,
                                                                                 thread->stack, standing));
        // Spinning and sleeping on a lock are only a library's ways to wait.
        const bool activity_tells = thread != nullptr && (!by_path || thread->activity == Activity::disk);
        const std::string call = call_waited_in(trace_, standing);
        const std::string state = joined(call, activity_tells ? thread_state(*thread) : "");
        // A launcher ends some ranks with one signal and the rest with another.
        const std::string common_ending = standing.fate == Fate::killed ? ending_text({EndKind::killed}) : ending;
        StackGroup& group = join(id, true, by_path ? place_of(standing.stack, standing.site) : place_of(thread->stack),
                                 joined(state, common_ending), thread, nullptr);
        group.call = call;
        const bool ends_alike = group.processes.size() == 1 || group.state == joined(state, ending);
        group.state = joined(state, ends_alike ? ending : common_ending);
    }

    StackGroup& join(ProcessId id, bool leading, const Place& place, const std::string& state,
                     const ThreadStack* thread, const Failure* failure) {
        const int32_t world = trace_.processes[id].world;
        const int32_t samples = thread != nullptr ? thread->samples : 0;
        const auto [known, is_new] = indexes_.try_emplace({world, leading, place.number, state}, groups_.size());
        if (is_new) groups_.push_back({world, leading, place.frames, state, {}, thread, failure, samples});
        StackGroup& group = groups_[known->second];
        if (group.processes.empty() || group.processes.back() != id) group.processes.push_back(id);
        group.samples = std::min(group.samples, samples);
        if (failure != nullptr && group.failure != nullptr && failure->time_ns < group.failure->time_ns)
            group.failure = failure;
        return group;
    }

    const Trace& trace_;
    bool all_;
    std::map<std::pair<StackId, SiteId>, Place> places_;
    std::unordered_map<std::string, size_t> numbers_;
    std::map<std::tuple<int32_t, bool, size_t, std::string>, size_t> indexes_;
    std::vector<StackGroup> groups_;
};

}  // namespace

std::string frame_label(const Site& frame, bool all) {
    return all || frame.role == FrameRole::own || frame.function.empty() ? frame.description() : frame.function;
}

std::vector<StackGroup> group_stacks(const Trace& trace, const Analysis& analysis, bool all) {
    Grouping grouping{trace, all};
    for (ProcessId id = 0; id < trace.processes.size(); ++id) grouping.add(id, analysis.waits.at(id));
    return std::move(grouping).finish();
}

}  // namespace lockstep
