#include "analysis/delays.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <map>

#include "analysis/matching/likeness.hpp"
#include "analysis/thresholds.hpp"
#include "model/hash.hpp"
#include "model/path.hpp"
#include "model/text.hpp"

namespace lockstep {
namespace {

// The median of all but one of some values.
class Others {
public:
    explicit Others(std::vector<int64_t> values) : values_{std::move(values)} { std::ranges::sort(values_); }

    [[nodiscard]] int64_t median_without(int64_t own) const {
        if (values_.size() < 2) return own;
        const size_t middle = (values_.size() - 2) / 2;
        return own <= values_[middle] ? values_[middle + 1] : values_[middle];
    }

private:
    std::vector<int64_t> values_;
};

template <typename Value>
Others others_by(const std::vector<ProcessId>& world, const Value& value) {
    std::vector<int64_t> values(world.size());
    std::ranges::transform(world, values.begin(), value);
    return Others{std::move(values)};
}

const TimeSpent& sums_of(const Process& process) {
    static const TimeSpent none;
    return process.time_spent ? *process.time_spent : none;
}

// All ranks run for the same time, so one that waits less than the others has worked longer. Only that much of the
// waiting for its messages is its own doing. And one that was blocked longer than the others came late to its
// collectives for that reason.
void pass_on_waits(const Trace& trace, const std::vector<ProcessId>& world, std::vector<RankTime>& ranks) {
    std::map<int32_t, int64_t> longest_wait_for;
    int64_t longest_wait_for_anyone = 0;  // a process may not know its peers' world ranks
    for (const ProcessId id : world) {
        int64_t unassigned_ns = ranks[id].blocked_ns = sums_of(trace.processes[id]).blocked_ns;
        for (const auto& [peer, ns] : sums_of(trace.processes[id]).blocked) {
            if (peer != trace.processes[id].rank) longest_wait_for[peer] = std::max(longest_wait_for[peer], ns);
            unassigned_ns -= std::min(unassigned_ns, ns);
        }
        longest_wait_for_anyone = std::max(longest_wait_for_anyone, unassigned_ns);
    }
    const auto blocked_ns = [&](ProcessId id) { return ranks[id].blocked_ns; };
    const auto idle_ns = [&](ProcessId id) { return ranks[id].blocked_ns + ranks[id].total_ns; };
    const Others blocked = others_by(world, blocked_ns), idle = others_by(world, idle_ns);
    for (const ProcessId id : world) {
        RankTime& rank = ranks[id];
        rank.caused_ns -=
            std::clamp<int64_t>(blocked_ns(id) - blocked.median_without(blocked_ns(id)), 0, rank.caused_ns);
        const int64_t longer_at_work_ns = idle.median_without(idle_ns(id)) - idle_ns(id);
        rank.by_messages_ns = std::clamp<int64_t>(longer_at_work_ns - rank.caused_ns, 0,
                                                  longest_wait_for[trace.processes[id].rank] + longest_wait_for_anyone);
        rank.caused_ns += rank.by_messages_ns;
    }
}

// Ranks may do the same work between different calls, as a pipeline's stages do. So a stretch is compared three times:
// with the same one, with all that begin where it does, and with all that end where it does.
using StretchKeys = std::array<uint64_t, 3>;

StretchKeys keys_of(const Trace& trace, const CodeStretch& stretch) {
    const uint64_t from = place_of(path_of(trace, stretch.from_site, stretch.from_stack));
    const uint64_t to = place_of(path_of(trace, stretch.to_site, stretch.to_stack));
    return {hash_of(0, from, to), hash_of(1, from), hash_of(2, to)};
}

void find_losses(const Trace& trace, const std::vector<ProcessId>& world, std::vector<RankTime>& ranks) {
    std::map<CodeStretch, StretchKeys> keys;
    std::map<uint64_t, std::vector<int64_t>> times;  // by key, and position in the world
    for (size_t position = 0; position < world.size(); ++position) {
        for (const auto& [stretch, ns] : sums_of(trace.processes[world[position]]).stretches) {
            const auto [known, added] = keys.try_emplace(stretch);
            if (added) known->second = keys_of(trace, stretch);
            for (const uint64_t key : known->second) times.try_emplace(key, world.size()).first->second[position] += ns;
        }
    }
    std::map<uint64_t, Others> others;
    for (const auto& [key, each] : times) others.emplace(key, each);
    for (size_t position = 0; position < world.size(); ++position) {
        RankTime& rank = ranks[world[position]];
        for (const auto& [stretch, ns] : sums_of(trace.processes[world[position]]).stretches) {
            int64_t lost_ns = std::numeric_limits<int64_t>::max();
            for (const uint64_t key : keys[stretch]) {
                const int64_t own_ns = times[key][position];
                lost_ns = std::min(lost_ns, own_ns - others.at(key).median_without(own_ns));
            }
            if (rank.caused_ns > 0 &&
                lost_ns > (rank.loss ? rank.loss->ns : threshold::least_loss_in_stretch(rank.caused_ns)))
                rank.loss = {stretch, lost_ns};
        }
    }
}

}  // namespace

void follow_delays(const Trace& trace, std::vector<RankTime>& ranks) {
    std::map<int32_t, std::vector<ProcessId>> worlds;
    for (ProcessId id = 0; id < ranks.size(); ++id) worlds[trace.processes[id].world].push_back(id);
    for (const auto& [number, world] : worlds) {
        pass_on_waits(trace, world, ranks);
        find_losses(trace, world, ranks);
    }
}

std::string loss_text(const Trace& trace, const TimeSpent::InStretch& loss) {
    const auto& [from_site, from_stack, to_site, to_stack] = loss.stretch;
    const std::string to = "(" + path_of(trace, to_site, to_stack).text() + ")";
    const std::string from = "(" + path_of(trace, from_site, from_stack).text() + ")";
    return "It took " + duration_text(loss.ns) + " longer than the others " +
           (from_site == no_id ? "before its first call " + to
            : from == to       ? "between one call and the next from the same line " + to
                               : "between one call " + from + " and the next " + to) +
           ".";
}

}  // namespace lockstep
