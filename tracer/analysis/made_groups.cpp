#include "analysis/made_groups.hpp"

#include <algorithm>
#include <map>
#include <span>
#include <string_view>

#include "analysis/matching/lanes.hpp"
#include "analysis/unwinding.hpp"
#include "model/path.hpp"
#include "model/snapshot.hpp"

namespace lockstep {
namespace {

constexpr size_t numbers_before_runs = 2, numbers_in_run = 3;
constexpr int64_t most_members = 1 << 20;

bool is_made_group(const Observation& seen) {
    return seen.kind == ObservationKind::group_made && !seen.names.empty() &&
           seen.numbers.size() >= numbers_before_runs;
}

int64_t number_of(const Observation& made) { return made.numbers[0]; }
int64_t own_rank_in(const Observation& made) { return made.numbers[1]; }
std::span<const int64_t> runs_of(const Observation& made) {
    return std::span{made.numbers}.subspan(numbers_before_runs);
}

std::vector<int32_t> members_of(const Observation& made) {
    std::vector<int32_t> members;
    const auto is_small = [](int64_t number) { return number > -most_members && number <= most_members; };
    for (auto runs = runs_of(made); runs.size() >= numbers_in_run; runs = runs.subspan(numbers_in_run)) {
        if (!std::ranges::all_of(runs.first(numbers_in_run), is_small)) return {};
        for (int64_t index = 0; index < runs[2] && std::ssize(members) < most_members; ++index)
            members.push_back(static_cast<int32_t>(runs[0] + index * runs[1]));
    }
    return members;
}

const Observation* latest_of(const Process& process) {
    const auto latest = std::find_if(process.observations.rbegin(), process.observations.rend(), is_made_group);
    return latest == process.observations.rend() ? nullptr : &*latest;
}

bool waits_in_new_group(const Process& process) {
    return std::ranges::count(process.waits, "new_group", &Wait::function) > 0;
}

bool failed_in(const Trace& trace, const Process& process, const Observation& made) {
    const Failure* const failure = failure_of(process);
    if (!failure || made.site == no_id || failure->time_ns < made.time_ns) return false;
    const CallIndex next = process.index_of(made.next_call);
    if (next != no_id && process.calls.enter_ns(next) < failure->time_ns) return false;
    const Site* const site = path_of(trace, no_id, failure->stack).site;
    return site && site->location() == trace.sites[made.site].location();
}

// What was made within one default group.
class DefaultGroup {
public:
    explicit DefaultGroup(const Trace& trace) : trace_{trace} {}

    void add(ProcessId id, const Observation& made) {
        Seat& seat = seats_.try_emplace(own_rank_in(made), Seat{id}).first->second;
        // Default groups that run side by side may look the same.
        is_ambiguous_ |= seat.process != id;
        seat.last_number = number_of(made);
        if (number_of(made) > 0) calls_[number_of(made)].push_back({id, &made});
    }

    [[nodiscard]] std::vector<MadeGroup> unsettled() const {
        std::vector<MadeGroup> groups;
        for (const auto& [number, calls] : calls_) {
            MadeGroup group{number, requests_in(calls)};
            const GroupRequest& first = group.requests.front();
            if (is_ambiguous_ || (group.requests.size() == 1 && first.waiting.empty() && first.failed.empty()))
                continue;
            for (GroupRequest& request : group.requests) sort_members(request, number);
            groups.push_back(std::move(group));
        }
        return groups;
    }

private:
    struct Seat {
        ProcessId process = no_id;
        int64_t last_number = 0;
    };
    struct Call {
        ProcessId process = no_id;
        const Observation* made = nullptr;
    };

    [[nodiscard]] std::vector<GroupRequest> requests_in(const std::vector<Call>& calls) const {
        std::vector<GroupRequest> requests;
        for (const Call& call : calls) {
            auto request = std::ranges::find_if(requests, [&](const GroupRequest& each) {
                return std::ranges::equal(runs_of(*each.example), runs_of(*call.made));
            });
            if (request == requests.end()) request = requests.insert(request, {.example = call.made});
            request->callers.push_back(call.process);
            const Process& process = trace_.processes[call.process];
            if (call.made != latest_of(process)) continue;
            if (waits_in_new_group(process)) request->waiting.push_back(call.process);
            if (failed_in(trace_, process, *call.made)) request->failed.push_back(call.process);
        }
        return requests;
    }

    void sort_members(GroupRequest& request, int64_t number) const {
        request.members = members_of(*request.example);
        for (const int32_t member : request.members) {
            const auto seat = seats_.find(member);
            if (seat == seats_.end()) continue;
            const ProcessId id = seat->second.process;
            const Process& process = trace_.processes[id];
            if (std::ranges::binary_search(request.callers, id)) {
                request.calling_members.push_back(id);
            } else if (call_for_same_group(process, *request.example)) {
                request.straying_members.push_back(id);
            } else if (seat->second.last_number < number && !has_gap(process, GapKind::cut_short)) {
                request.absent_members.push_back(id);
            }
        }
        for (auto* ids : {&request.calling_members, &request.straying_members, &request.absent_members})
            std::ranges::sort(*ids);
    }

    const Trace& trace_;
    std::map<int64_t, Seat> seats_;               // by rank
    std::map<int64_t, std::vector<Call>> calls_;  // by number
    bool is_ambiguous_ = false;
};

}  // namespace

std::vector<std::vector<MadeGroup>> unsettled_groups(const Trace& trace) {
    std::map<std::pair<int32_t, std::string_view>, DefaultGroup> default_groups;
    for (ProcessId id = 0; id < trace.processes.size(); ++id) {
        const Process& process = trace.processes[id];
        for (const Observation& seen : process.observations) {
            if (is_made_group(seen))
                default_groups.try_emplace({process.world, seen.names.front()}, trace).first->second.add(id, seen);
        }
    }
    std::vector<std::vector<MadeGroup>> groups;
    groups.reserve(default_groups.size());
    for (const auto& [key, default_group] : default_groups) groups.push_back(default_group.unsettled());
    return groups;
}

const Observation* call_for_same_group(const Process& process, const Observation& example) {
    const auto same = std::ranges::find_if(process.observations, [&](const Observation& seen) {
        return is_made_group(seen) && number_of(seen) == number_of(example) && seen.names == example.names;
    });
    return same == process.observations.end() ? nullptr : &*same;
}

}  // namespace lockstep
