// Puts the watchdog's records together by rank and group. Calls are compared only where the lines show that they met.
#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "formats/readers/limits.hpp"
#include "formats/readers/progress.hpp"
#include "formats/readers/torch_calls.hpp"
#include "formats/readers/watchdog_log.hpp"
#include "formats/readers/watchdog_standings.hpp"
#include "model/text.hpp"

namespace lockstep::formats {
namespace {

constexpr int64_t ns_per_ms = 1'000'000;

std::string failure_text(const WatchdogRecord& record) {
    if (record.kind == WatchdogRecord::Kind::signal) {
        return record.signalled_by == unknown_rank
                   ? "The watchdog reported a timeout."
                   : fmt::format("The watchdog reported a timeout on rank {}.", record.signalled_by);
    }
    const std::string call = (record.operation.empty() ? "call" : record.operation) +
                             (record.seq == no_seq ? "" : fmt::format(" #{}", record.seq));
    if (record.kind == WatchdogRecord::Kind::failure)
        return "The watchdog reported a timeout or an error in " + call + ".";
    const std::string time = record.waited_ms > 0 && record.waited_ms < largest_number / ns_per_ms
                                 ? " after " + duration_text(record.waited_ms * ns_per_ms)
                                 : "";
    return "The watchdog timed out in " + call + time + ".";
}

CallDescription description_of(const WatchdogRecord& record) {
    const auto side = [](std::optional<int64_t> count) -> std::optional<Buffer> {
        if (!count) return std::nullopt;
        return Buffer{.count = *count, .type = basic_datatype(Dtype::unknown)};
    };
    CallDescription call{.fingerprint =
                             torch_fingerprint(torch_op(record.operation), side(record.inputs), side(record.outputs))};
    set_stack(call, record.stack);
    return call;
}

class Joiner {
public:
    Joiner(LoggedRun& run, std::vector<WatchdogStanding> standings) : run_{run}, standings_{std::move(standings)} {
        for (uint32_t group = 0; group < run.groups.size(); ++group)
            by_name_.emplace(run.groups[group].torch_name, group);
    }

    void join() {
        widen_world();
        std::map<std::string, std::vector<const WatchdogStanding*>> by_group;
        for (const WatchdogStanding& standing : standings_) {
            add_rank(standing);
            if (standing.timed_out() && !standing.is_at_transfer()) in_collectives_.insert(standing.rank);
            if (standing.tells_of_collectives() || standing.is_at_transfer())
                by_group[standing.group_key()].push_back(&standing);
        }
        for (const auto& [key, members] : by_group) add_group(members);
        add_progress(run_, progress_);
        if (misfits_.empty()) return;
        run_.gaps.push_back({GapKind::untraced,
                             fmt::format("The watchdog's lines of {} name other calls than the dumps do, and were not "
                                         "compared. The dumps may be from another run.",
                                         ranks_text(std::vector(misfits_.begin(), misfits_.end())))});
    }

private:
    void widen_world() {
        for (const WatchdogStanding& each : standings_) {
            run_.world_size = std::max(
                {run_.world_size, each.rank + 1, each.group_rank + 1, each.least_size(), each.cause.signalled_by + 1});
        }
        for (LoggedGroup& group : run_.groups) {
            if (group.torch_name == default_torch_name) group.ranks = run_.all_ranks();
        }
    }

    void add_rank(const WatchdogStanding& standing) {
        const auto [entry, added] = run_.ranks.try_emplace(standing.rank);
        LoggedRank& logged = entry->second;
        if (added) {
            logged.process.library = "PyTorch";
            logged.only_groups.emplace();
        }
        if (standing.timed_out() ? !timed_out_.insert(standing.rank).second : !logged.failure.empty()) return;
        logged.failure = failure_text(standing.cause);
        logged.waited_ns = std::min(standing.cause.waited_ms, largest_number / ns_per_ms) * ns_per_ms;
    }

    [[nodiscard]] std::optional<uint32_t> known_group(const WatchdogStanding& standing) const {
        if (!standing.group || standing.group->name_is_local) return group_by_dump(standing);
        const auto [first, end] = by_name_.equal_range(standing.group->name);
        for (auto each = first; each != end; ++each) {
            if (std::ranges::binary_search(run_.groups[each->second].ranks, standing.rank)) return each->second;
        }
        return std::nullopt;
    }

    // Where the lines do not name the group, the rank's dump may show which one has this call open.
    [[nodiscard]] std::optional<uint32_t> group_by_dump(const WatchdogStanding& standing) const {
        const std::vector<LoggedCall>& calls = run_.ranks.at(standing.rank).calls;
        const auto call = std::ranges::find_if(
            calls, [&](const LoggedCall& each) { return each.queued && each.seq == standing.cause.seq; });
        return call == calls.end() ? std::nullopt : std::optional{call->group};
    }

    void add_group(const std::vector<const WatchdogStanding*>& all) {
        std::vector<const WatchdogStanding*> members;
        for (const WatchdogStanding* standing : all) {
            if (standing->is_at_transfer()) {
                add_transfer(*standing);
            } else if (const std::optional<uint32_t> group = known_group(*standing)) {
                add_standing(*standing, *group);
            } else {
                members.push_back(standing);
            }
        }
        if (members.empty()) return;
        const std::optional<WatchdogGroup>& named = members.front()->group;
        std::optional<std::vector<int32_t>> ranks =
            named && named->name == default_torch_name ? run_.all_ranks() : ranks_by_seat(members);
        if (!ranks) {
            for (const WatchdogStanding* each : members) {
                const uint32_t group =
                    run_.add_unmatched_group(named ? "group " + named->name : "unnamed group", each->rank);
                add_standing(*each, group);
            }
            return;
        }
        const uint32_t group = named ? run_.add_torch_group(named->name, named->purpose, std::move(*ranks))
                                     : run_.add_group("an unnamed group", std::move(*ranks));
        for (const WatchdogStanding* each : members) add_standing(*each, group);
    }

    // Null if these may be the members of several groups that go by one name, or by none.
    static std::optional<std::vector<int32_t>> ranks_by_seat(const std::vector<const WatchdogStanding*>& members) {
        std::vector<int32_t> ranks;
        std::set<int32_t> seated;
        for (const WatchdogStanding* each : members) {
            const bool name_tells = each->group && !each->group->name_is_local;
            if (each->in_doubt || (!name_tells && each->rank != each->group_rank)) return std::nullopt;
            ranks.resize(std::max<size_t>({ranks.size(), each->group_rank + size_t{1}, size_t(each->least_size())}),
                         unknown_rank);
            if (std::exchange(ranks[each->group_rank], each->rank) != unknown_rank || !seated.insert(each->rank).second)
                return std::nullopt;
        }
        return ranks;
    }

    void add_transfer(const WatchdogStanding& standing) {
        LoggedRank& logged = run_.ranks[standing.rank];
        if (logged.transfer || !logged.only_groups || in_collectives_.contains(standing.rank)) return;
        const WaitKind kind = standing.cause.operation == "SEND" ? WaitKind::send : WaitKind::receive;
        logged.transfer = {.description = run_.descriptions.add(description_of(standing.cause)),
                           .targets = {{.kind = kind}}};
    }

    void add_standing(const WatchdogStanding& standing, uint32_t group) {
        LoggedRank& logged = run_.ranks[standing.rank];
        const CallError error{.error_class = ErrorClass::other, .text = failure_text(standing.cause)};
        if (run_.groups[group].renumbered) {
            const auto open = std::ranges::find_if(
                logged.calls, [&](const auto& each) { return each.queued && each.group == group; });
            if (standing.timed_out() && open != logged.calls.end()) logged.errors[{group, open->seq}] = error;
            return;
        }
        GroupProgress progress{standing.rank, group, standing.completed, standing.enqueued, standing.timed_out()};
        if (standing.timed_out()) {
            if (!mark_as_unfinished(logged, group, standing.cause)) {
                misfits_.insert(standing.rank);
                return;
            }
            logged.errors[{group, standing.cause.seq}] = error;
            progress.next_call = run_.descriptions.add(description_of(standing.cause));
        }
        if (logged.only_groups) logged.only_groups->insert(group);
        for (LoggedCall& call : logged.calls) {
            // The dump may be older than the line.
            if (call.group != group || !call.queued || call.seq > standing.completed) continue;
            call.queued = false;
            call.exit_unix_ns = at_some_time;
        }
        progress_.push_back(progress);
    }

    // Aborting a call completes it, in a dump that is written afterwards. Returns false if the dump has another call.
    bool mark_as_unfinished(LoggedRank& logged, uint32_t group, const WatchdogRecord& record) {
        const auto is_it = [&](const LoggedCall& each) { return each.group == group && each.seq == record.seq; };
        const auto call = std::ranges::find_if(logged.calls, is_it);
        if (call == logged.calls.end()) return true;
        CallDescription dumped = run_.descriptions[call->description];
        const Op op = dumped.fingerprint.op;
        const Op printed = torch_op(record.operation);
        const bool fits = op == Op::unknown || printed == Op::unknown || info(op).flow == info(printed).flow ||
                          (op == Op::barrier && printed == Op::allreduce);
        if (!fits) return false;
        if (op == Op::unknown && printed != Op::unknown) dumped.fingerprint = description_of(record).fingerprint;
        if (dumped.stack.empty()) set_stack(dumped, record.stack);
        call->description = run_.descriptions.add(std::move(dumped));
        for (LoggedCall& later : std::span{call, logged.calls.end()}) {
            if (later.group != group) continue;
            later.queued = true;
            later.exit_unix_ns = 0;
        }
        return true;
    }

    LoggedRun& run_;
    std::vector<WatchdogStanding> standings_;
    std::multimap<std::string, uint32_t> by_name_;
    std::vector<GroupProgress> progress_;
    std::set<int32_t> timed_out_;
    std::set<int32_t> in_collectives_;  // those that timed out in one
    std::set<int32_t> misfits_;
};

}  // namespace

void add_watchdog_calls(LoggedRun& run, std::vector<WatchdogRecord> records) {
    if (records.empty()) return;
    if (run.source.empty()) {
        run.notes.emplace_back(
            "The watchdog's lines show only the call that timed out, without its dtype, root or reduction operation. "
            "Add Flight Recorder's dumps for the calls before it.");
    }
    run.source += run.source.empty() ? "PyTorch watchdog log" : " and watchdog log";
    Joiner{run, standings_in(std::move(records), run.gaps)}.join();
}

void add_watchdog_failure(LoggedRun& run, const std::vector<WatchdogRecord>& records) {
    if (records.empty() || run.ranks.empty()) return;
    const auto timeout = std::ranges::find(records, WatchdogRecord::Kind::timeout, &WatchdogRecord::kind);
    const WatchdogRecord& first = timeout == records.end() ? records.front() : *timeout;
    const auto own = run.ranks.find(first.rank == unknown_rank ? first.group_rank : first.rank);
    std::string& failure = (own == run.ranks.end() ? run.ranks.begin() : own)->second.failure;
    if (failure.empty()) failure = failure_text(first);
}

}  // namespace lockstep::formats
