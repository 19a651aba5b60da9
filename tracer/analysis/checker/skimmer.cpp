#include "analysis/checker/skimmer.hpp"

#include <algorithm>

#include "model/messages.hpp"

namespace lockstep {
namespace {

// With fewer unread calls than this, a process would have to keep most of them.
constexpr int64_t least_calls_per_process = 256;
// A page of fewer would take more room for its sets of numbers than it saves in memory.
constexpr int64_t least_page_calls_per_process = 96;
// A skim in vain costs about as much as two rounds. So the next waits for twice as many rounds each time, up to this.
constexpr int64_t longest_wait_rounds = 256;

// How many new calls of each process a skim looks at. It bounds the memory for the digests and the orders.
int64_t reach_for(int64_t processes) {
    return std::clamp<int64_t>((int64_t{1} << 27) / std::max<int64_t>(processes, 1), 1 << 13, 1 << 15);
}

// A cycle may lead through messages and the calls among them, so those calls stay for the round that reads both.
CallNumber first_call_among_messages(const MessageProgress& progress, const MessageSupply& supply, ProcessId process) {
    CallNumber first = std::numeric_limits<CallNumber>::max();
    for (const Series series : {Series::mpi, Series::others}) {
        const LogId log = log_of(process, series);
        if (log >= supply.logs.size()) continue;
        const NumberSet& stored = supply.logs[log].numbers;
        const int64_t read = stored.count_below(progress.of(log).read);
        if (read < stored.size()) first = std::min(first, supply.batch_at(log, stored.at(read)).next_call);
    }
    return first;
}

// None if they are too few.
std::vector<Portion> next_portions(const CheckerState& state, const CallSource& source) {
    const int64_t processes = std::ssize(source.stored);
    if (std::ssize(state.read) > processes || state.unjudged.size() != state.read.size()) throw MisfitState{};
    std::vector<Portion> portions;
    int64_t unread = 0;
    for (ProcessId process = 0; process < processes; ++process) {
        const NumberSet& stored = source.stored[process];
        const bool is_known = process < state.read.size();
        const CallNumber read = is_known ? state.read[process] : 0;
        const NumberSet wanted{read, std::min(read + reach_for(processes),
                                              first_call_among_messages(state.messages, source.messages, process))};
        const NumberSet missing = wanted - stored;
        const NumberSet next{read, missing.empty() ? wanted.end() : missing.at(0)};
        portions.push_back({process, is_known ? (state.unjudged[process] & stored) | next : next, read});
        unread += next.size();
    }
    if (unread < std::max(threshold::calls_worth_settling, least_calls_per_process * processes)) portions.clear();
    return portions;
}

}  // namespace

bool Skimmer::skim(Checker& checker, const CallSource& source, const std::function<void(const Page&)>& take_page) {
    if (rounds_to_wait_-- > 0 || !checker.has_round(source)) return false;
    std::vector<Portion> portions = next_portions(checker.state(), source);
    if (portions.empty()) return false;
    Digests digests = reader_.digest(portions);
    const SkimPlan plan{checker.state(), std::move(portions), std::move(digests), find_comm_};
    if (plan.forgotten_calls() == 0) {
        rounds_to_wait_ = last_wait_ = std::min(2 * last_wait_ + 1, longest_wait_rounds);
        return false;
    }
    last_wait_ = 0;

    const Timetable timetable = plan.timetable();
    TimeSums sums = reader_.time(plan.forgotten(), timetable, [&] {
        checker.take_round_after_skim(source, plan.applied_to(checker.state()));
        const int64_t least_page_calls = least_page_calls_per_process * std::ssize(source.stored);
        plan.cut_pages(std::max(checker.state().calls_that_fit, least_page_calls), take_page);
    });
    checker.add_totals(plan.totals_of(std::move(sums), timetable));
    return true;
}

}  // namespace lockstep
