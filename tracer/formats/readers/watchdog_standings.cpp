// No single line of the watchdog has a call's rank, group and arguments. This joins those that belong together.
#include "formats/readers/watchdog_standings.hpp"

#include <algorithm>

#include "formats/readers/limits.hpp"
#include "formats/readers/torch_calls.hpp"

namespace lockstep::formats {
namespace {

using Kind = WatchdogRecord::Kind;
using Records = std::vector<WatchdogRecord>;

// A process ends about a minute after its first timeout.
constexpr int64_t longest_ending_s = 180;

bool is_default(const std::optional<WatchdogGroup>& group) { return group && group->name == default_torch_name; }

// Lines without a [rankN] prefix come from old releases, or repeat a line that has one.
void find_world_ranks(Records& records, std::vector<Gap>& gaps) {
    bool prefixed = false, renumbered = false;
    std::set<std::pair<int32_t, int64_t>> known;
    for (WatchdogRecord& each : records) {
        if (each.rank == unknown_rank) continue;
        if (each.group_rank == unknown_rank) each.group_rank = each.rank;
        prefixed = true;
        renumbered |= each.rank != each.group_rank;
        known.emplace(each.group_rank, each.seq);
    }
    for (WatchdogRecord& each : records) {
        const bool repeats = known.contains({each.group_rank, each.seq});
        if (is_default(each.group) || (each.rank == unknown_rank && !renumbered && (!repeats || each.group)))
            each.rank = each.group_rank;
    }
    std::erase_if(records, [](const WatchdogRecord& each) { return each.rank == unknown_rank; });
    if (prefixed || std::ranges::all_of(records, is_default, &WatchdogRecord::group)) return;
    gaps.push_back({GapKind::detail,
                    "The lines have no [rankN] prefixes, so their ranks are those within a group, which may not be the "
                    "whole job. PyTorch 2.2 and later print the prefixes."});
}

// A job that is restarted writes on into the same log. One rank's timeouts that lie far apart show that.
void keep_first_attempt(Records& records, std::vector<Gap>& gaps) {
    std::map<int32_t, std::pair<int64_t, int64_t>> spans;
    int64_t first_s = largest_number;
    for (const WatchdogRecord& each : records) {
        if (!each.time_s) continue;
        auto& [earliest, latest] = spans.try_emplace(each.rank, *each.time_s, *each.time_s).first->second;
        earliest = std::min(earliest, *each.time_s);
        latest = std::max(latest, *each.time_s);
        first_s = std::min(first_s, earliest);
    }
    const auto is_long = [](const auto& span) { return span.second.second - span.second.first > longest_ending_s; };
    if (std::ranges::none_of(spans, is_long)) return;
    std::erase_if(
        records, [&](const WatchdogRecord& each) { return !each.time_s || *each.time_s > first_s + longest_ending_s; });
    gaps.push_back(
        {GapKind::detail,
         "The log holds timeouts from several times, as of a job that was restarted. Only the first was read."});
}

// The lines about one call of one rank.
void add_line(WatchdogStanding& standing, const WatchdogRecord& line) {
    if (line.group && (!standing.group || standing.group->name_is_local)) {
        standing.group = line.group;
        standing.group_rank = line.group_rank;
    }
    standing.enqueued = std::max({standing.enqueued, line.enqueued, line.seq});
    std::vector<Site> stack = standing.cause.stack.empty() ? line.stack : standing.cause.stack;
    const WatchdogRecord& known = standing.cause;
    if (!known.operation.empty() && !line.operation.empty())
        standing.in_doubt |=
            known.operation != line.operation || (known.inputs && line.inputs && known.inputs != line.inputs);
    if (line.kind == Kind::timeout && (known.kind != Kind::timeout || (!known.outputs && line.outputs)))
        standing.cause = line;
    standing.cause.stack = std::move(stack);
}

std::vector<WatchdogStanding> failed_calls_in(const Records& records) {
    std::vector<WatchdogStanding> calls;
    std::map<std::pair<int32_t, int64_t>, size_t> latest;
    for (const WatchdogRecord& line : records) {
        if (line.kind == Kind::signal) continue;
        const auto [known, added] = latest.try_emplace({line.rank, line.seq}, calls.size());
        // A rank may have calls of one number open on several groups. Then each timeout comes before its group's line.
        const std::optional<WatchdogGroup> group = added ? std::nullopt : calls[known->second].group;
        const bool other_group = group && line.group && line.group->name != group->name;
        const bool other_call = group && !line.group && line.kind == Kind::timeout &&
                                calls[known->second].cause.kind == Kind::timeout &&
                                (line.operation != calls[known->second].cause.operation ||
                                 line.inputs != calls[known->second].cause.inputs);
        if (added || other_group || other_call) {
            known->second = calls.size();
            calls.push_back({.rank = line.rank,
                             .group_rank = line.group_rank,
                             .cause = line,
                             .completed = line.seq > 0 ? line.seq - 1 : no_seq});
        }
        add_line(calls[known->second], line);
    }
    return calls;
}

// A paste often lacks the line that names a call's group. Numbers rarely coincide on two groups, so the call belongs
// to the one group that stands at its number, if the rank's place there fits.
void find_unnamed_groups(std::vector<WatchdogStanding>& all) {
    std::map<int64_t, std::map<std::string, WatchdogGroup>> by_next_seq;
    std::map<std::pair<int32_t, std::string>, int64_t> own_next_seq;
    for (const WatchdogStanding& each : all) {
        if (!each.group || !each.tells_of_collectives()) continue;
        own_next_seq[{each.rank, each.group->name}] = each.enqueued > each.completed ? each.completed + 1 : no_seq;
        // Every group that has made no call yet stands at the first.
        if (each.enqueued > 0) by_next_seq[each.completed + 1].emplace(each.group->name, *each.group);
    }
    for (WatchdogStanding& each : all) {
        const auto candidates = by_next_seq.find(each.cause.seq);
        if (each.group || candidates == by_next_seq.end() || candidates->second.size() != 1) continue;
        const WatchdogGroup& group = candidates->second.begin()->second;
        const auto own = own_next_seq.find({each.rank, group.name});
        if (own == own_next_seq.end() ? each.rank == each.group_rank : own->second == each.cause.seq)
            each.group = group;
        if (is_default(each.group)) each.group_rank = each.rank;
    }
}

// A rank stands at its first unfinished call; what timed out behind that adds only to how far it had queued.
std::vector<WatchdogStanding> one_for_each_group(std::vector<WatchdogStanding> all) {
    std::ranges::stable_sort(all, {}, [](const WatchdogStanding& each) {
        return std::tuple{each.rank, !each.timed_out(), !each.group, each.cause.seq == no_seq, each.cause.seq};
    });
    std::vector<WatchdogStanding> kept;
    std::map<std::pair<int32_t, std::string>, size_t> index;
    std::set<int32_t> timed_out;
    for (WatchdogStanding& each : all) {
        // Without a group, a later timeout may be on the same one as the first.
        if (each.timed_out() && !timed_out.insert(each.rank).second && !each.group) continue;
        const auto [known, added] = index.try_emplace({each.rank, each.group_key()}, kept.size());
        if (added) {
            kept.push_back(std::move(each));
        } else {
            kept[known->second].enqueued = std::max(kept[known->second].enqueued, each.enqueued);
        }
    }
    return kept;
}

}  // namespace

bool WatchdogStanding::is_at_transfer() const { return is_transfer(cause.operation); }

std::string WatchdogStanding::group_key() const { return group ? group->name : "#" + std::to_string(cause.seq); }

int32_t WatchdogStanding::least_size() const {
    const bool gathers = cause.operation == "ALLGATHER" || cause.operation == "_ALLGATHER_BASE";
    const bool scatters = cause.operation == "REDUCE_SCATTER" || cause.operation == "_REDUCE_SCATTER_BASE";
    const int64_t whole = (gathers ? cause.outputs : cause.inputs).value_or(0);
    const int64_t part = (gathers ? cause.inputs : cause.outputs).value_or(0);
    const bool tells = (gathers || scatters) && part > 0 && whole % part == 0 && whole / part <= most_ranks;
    return tells ? static_cast<int32_t>(whole / part) : 0;
}

std::vector<WatchdogStanding> standings_in(Records records, std::vector<Gap>& gaps) {
    find_world_ranks(records, gaps);
    keep_first_attempt(records, gaps);
    std::vector<WatchdogStanding> all = failed_calls_in(records);
    for (const WatchdogRecord& line : records) {
        if (line.kind != Kind::signal) continue;
        // Only the default group's monitor listens for the signal.
        const WatchdogGroup group = line.group.value_or(WatchdogGroup{.name = default_torch_name});
        all.push_back({line.rank, line.group_rank, group, line, line.completed, line.enqueued});
    }
    find_unnamed_groups(all);
    return one_for_each_group(std::move(all));
}

}  // namespace lockstep::formats
