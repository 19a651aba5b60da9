#include "formats/readers/progress.hpp"

#include <algorithm>

#include "formats/readers/torch_calls.hpp"

namespace lockstep::formats {
namespace {

// Of calls that only numbers tell of, so many are added on either side of the place where a rank stands.
constexpr int64_t most_implied_calls = 64;

using ByGroup = std::map<uint32_t, int64_t>;

// Where the first member of each group stands.
ByGroup first_open_calls(const LoggedRun& run, std::span<const GroupProgress> all) {
    ByGroup first;
    const auto note = [&](uint32_t group, int64_t seq) {
        int64_t& known = first.try_emplace(group, seq).first->second;
        known = std::min(known, seq);
    };
    for (const auto& [rank, logged] : run.ranks) {
        for (const LoggedCall& call : logged.calls) {
            if (call.queued) note(call.group, call.seq);
        }
    }
    for (const GroupProgress& each : all) {
        if (each.enqueued > each.completed) note(each.group, each.completed + 1);
    }
    return first;
}

std::set<int64_t> numbers_worth_adding(const GroupProgress& progress, int64_t first_open) {
    std::set<int64_t> numbers{progress.completed, progress.enqueued};
    if (first_open <= progress.completed) numbers.insert(first_open);
    const int64_t last = std::min(progress.enqueued, progress.completed + most_implied_calls);
    for (int64_t seq = std::clamp(first_open - 1, progress.completed - most_implied_calls, progress.completed);
         seq <= last; ++seq) {
        numbers.insert(seq);
    }
    numbers.erase(numbers.begin(), numbers.upper_bound(0));
    return numbers;
}

void add_to_rank(LoggedRun& run, std::vector<const GroupProgress*> own, const ByGroup& first_open) {
    std::vector<LoggedCall>& calls = run.ranks[own.front()->rank].calls;
    ByGroup first, last;
    for (const LoggedCall& call : calls) {
        first.try_emplace(call.group, call.seq);
        last[call.group] = call.seq;
    }
    // What timed out is older than what did not. Beyond that the order is unknown, so it is the same on all ranks.
    std::ranges::sort(own, {}, [](const GroupProgress* each) { return std::pair{!each->timed_out, each->group}; });
    const Descriptions::Id unknown = run.descriptions.add({.fingerprint = torch_fingerprint(Op::unknown, {})});
    std::vector<LoggedCall> earlier, later;
    for (const GroupProgress* progress : own) {
        const uint32_t group = progress->group;
        // Where no member waits, there is nothing to explain.
        if (!first_open.contains(group)) continue;
        for (const int64_t seq : numbers_worth_adding(*progress, first_open.at(group))) {
            const bool finished = seq <= progress->completed;
            const bool is_earlier = first.contains(group) ? seq < first[group] : finished;
            if (is_earlier ? first.contains(group) && !progress->timed_out && finished
                           : last.contains(group) && seq <= last[group]) {
                continue;
            }
            (is_earlier ? earlier : later)
                .push_back(
                    {.group = group,
                     .description = seq == progress->completed + 1 ? progress->next_call.value_or(unknown) : unknown,
                     .seq = seq,
                     .exit_unix_ns = finished ? at_some_time : 0,
                     .queued = !finished});
        }
    }
    for (LoggedCall& call : earlier) call.enter_unix_ns = calls.empty() ? 0 : calls.front().enter_unix_ns;
    for (LoggedMessage& message : run.ranks[own.front()->rank].messages) message.calls_before += earlier.size();
    calls.insert(calls.begin(), earlier.begin(), earlier.end());
    calls.insert(calls.end(), later.begin(), later.end());
}

}  // namespace

void add_progress(LoggedRun& run, std::span<const GroupProgress> all) {
    const ByGroup first_open = first_open_calls(run, all);
    std::map<int32_t, std::vector<const GroupProgress*>> by_rank;
    std::set<std::pair<int32_t, uint32_t>> seen;
    for (const GroupProgress& each : all) {
        const bool usable = each.completed <= each.enqueued && seen.emplace(each.rank, each.group).second;
        if (usable) by_rank[each.rank].push_back(&each);
    }
    for (auto& [rank, own] : by_rank) add_to_rank(run, std::move(own), first_open);
}

}  // namespace lockstep::formats
