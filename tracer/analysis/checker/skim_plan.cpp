#include "analysis/checker/skim_plan.hpp"

#include <algorithm>
#include <deque>
#include <unordered_map>

#include "analysis/clocks.hpp"

namespace lockstep {
namespace {

// For each process, so many calls may be left to the next round, even if they do not fit a round's memory. A round on
// many ranks holds about as many anyway.
constexpr int64_t unjudged_calls_per_process = 256;

// Whether the unjudged calls of all members begin in one column.
bool starts_in_line(const CheckerState& state, const CommKey& key, const CommFacts& facts, const CommDigest& digest) {
    if (!facts.matchable || state.retired_comms.contains(facts.number)) return false;
    const auto known = state.comms.find(facts.number);
    if (known == state.comms.end()) return digest.least_first_seq == 0 && digest.most_first_seq == 0;
    const Walk& walk = known->second.lineup.walk;
    return known->second.in_line && std::ssize(walk.rows) == key.size && std::ssize(walk.positions) == key.size;
}

// Of the judged columns, all that Needs might list, whatever was found before them or is found after.
NumberSet columns_to_keep(const std::vector<ColumnDigest>& columns, uint32_t judged, int32_t members) {
    NumberSet first_examples, last_examples;
    std::unordered_map<uint64_t, int> seen, to_come;
    for (uint32_t column = 0; column < judged; ++column) ++to_come[columns[column].kind];
    int64_t near_old_columns = 0;
    for (uint32_t column = 0; column < judged; ++column) {
        const uint64_t kind = columns[column].kind;
        if (columns[column].was_read) near_old_columns = column + 1 + threshold::aftermath_columns(members);
        if (++seen[kind] <= threshold::calls_that_make_a_habit) first_examples.add(column);
        // A thread's latest call is among these, and so is what tells a new NaN from an old one.
        if (to_come[kind]-- <= threshold::calls_that_make_a_habit) last_examples.add(column);
    }
    return NumberSet{0, near_old_columns} | first_examples | last_examples |
           NumberSet{std::max<int64_t>(int64_t{judged} - threshold::history_columns(members), 0), judged};
}

// The numbers that have these indexes in a set.
NumberSet numbers_at(const NumberSet& numbers, const NumberSet& indexes) {
    NumberSet spans;
    for (const auto [first, end] : indexes.runs()) spans.add(numbers.at(first), numbers.at(end - 1) + 1);
    return numbers.runs().size() == 1 ? spans : spans & numbers;
}

}  // namespace

SkimPlan::SkimPlan(const CheckerState& state, std::vector<Portion> portions, Digests digests, const FindComm& find_comm)
    : portions_{std::move(portions)}, open_page_{state.open_page} {
    std::map<CommKey, CommDigest> digested = std::move(digests.comms);
    for (auto& [key, digest] : digested) {
        Columns& comm = comms_.emplace_back(Columns{key, std::move(digest), find_comm(key).value_or(CommFacts{})});
        if (!starts_in_line(state, key, comm.facts, comm.digest)) continue;
        for (const ColumnDigest& column : comm.digest.columns) {
            if (column.calls != static_cast<uint32_t>(key.size) || column.sum != 0) break;
            ++comm.agreeing;
        }
    }
    std::ranges::stable_sort(comms_, {}, [](const Columns& comm) { return comm.facts.number; });
    std::map<CommKey, uint32_t> indexes;
    for (const Columns& comm : comms_) indexes.emplace(comm.key, indexes.size());
    size_t most_calls = 0;
    for (auto& [hash, order] : digests.orders) {
        Group& group = groups_.emplace_back(Group{std::move(order)});
        for (const CommKey& lane : group.order.lanes) group.comms.push_back(indexes.at(lane));
        most_calls = std::max(most_calls, group.order.moves.size());
    }

    // The next round has to load the calls that are passed over, such as those of a communicator with a fault.
    const int64_t most_unjudged = std::max(state.calls_that_fit, unjudged_calls_per_process * std::ssize(portions_));
    while (choose_columns(most_calls) > most_unjudged) most_calls /= 2;
    if (forgotten_calls_ == 0) return;

    judged_.resize(portions_.size());
    forgotten_.resize(portions_.size());
    for (const Group& group : groups_) {
        const std::vector<NumberSet> calls =
            classify(group, 2, [&](uint32_t comm, uint32_t column) { return comms_[comm].forgotten.contains(column); });
        const NumberSet judged = calls[0] | calls[1];
        for (const ProcessId process : group.order.processes) {
            judged_[process] = numbers_at(portions_[process].calls, judged);
            forgotten_[process] = {process, numbers_at(portions_[process].calls, calls[1])};
        }
    }
    judged_before_.resize(portions_.size());
    for (ProcessId process = 0; process < state.read.size(); ++process)
        judged_before_[process] = NumberSet{0, state.read[process]} - state.unjudged[process];
}

// As in strict_run.hpp: a blocking call holds its process until all members have come. A column that they all reach
// is in no cycle of such waits. Returns the comm of each of those columns, in the order in which they are reached.
std::vector<uint32_t> SkimPlan::run_strictly(size_t most_calls) const {
    struct Runner {
        const Group& group;
        std::vector<uint32_t> columns;  // by lane: its next
        size_t call = 0;
    };
    struct Venue {
        std::vector<int64_t> arrived;  // by column
        uint32_t met = 0;
        std::vector<std::pair<Runner*, uint32_t>> held;  // and in which column
    };
    std::deque<Runner> runners;
    std::deque<Runner*> ready;
    for (const Group& group : groups_)
        ready.push_back(&runners.emplace_back(Runner{group, std::vector<uint32_t>(group.comms.size())}));
    std::vector<Venue> venues(comms_.size());
    std::vector<uint32_t> sequence;
    for (; !ready.empty(); ready.pop_front()) {
        Runner& runner = *ready.front();
        const CallOrder& order = runner.group.order;
        if (runner.call == std::min(most_calls, order.moves.size())) continue;
        const CallOrder::Move move = order.moves[runner.call++];
        if (!move.blocks()) ready.push_back(&runner);
        if (!move) continue;

        const uint32_t comm = runner.group.comms[move.lane()];
        const uint32_t column = runner.columns[move.lane()]++;
        Venue& venue = venues[comm];
        if (column == venue.arrived.size()) venue.arrived.push_back(0);
        venue.arrived[column] += std::ssize(order.processes);
        if (move.blocks()) venue.held.emplace_back(&runner, column);
        if (column != venue.met || venue.arrived[column] < comms_[comm].key.size) continue;
        sequence.push_back(comm);
        ++venue.met;
        std::erase_if(venue.held, [&](const std::pair<Runner*, uint32_t>& hold) {
            if (hold.second == column) ready.push_back(hold.first);
            return hold.second == column;
        });
    }
    return sequence;
}

template <typename ClassOf>
std::vector<NumberSet> SkimPlan::classify(const Group& group, size_t classes, ClassOf class_of) const {
    std::vector<NumberSet> calls(classes);
    std::vector<uint32_t> columns(group.comms.size());
    for (int64_t call = 0; call < std::ssize(group.order.moves); ++call) {
        const CallOrder::Move move = group.order.moves[call];
        if (!move) continue;
        const uint32_t comm = group.comms[move.lane()];
        const uint32_t column = columns[move.lane()]++;
        if (column < comms_[comm].judged) calls[class_of(comm, column)].add(call);
    }
    return calls;
}

int64_t SkimPlan::choose_columns(size_t most_calls) {
    const std::vector<uint32_t> sequence = run_strictly(most_calls);
    std::vector<uint32_t> met(comms_.size());
    for (const uint32_t comm : sequence) ++met[comm];
    forgotten_calls_ = 0;
    for (size_t index = 0; index < comms_.size(); ++index) {
        Columns& comm = comms_[index];
        const uint32_t aftermath = threshold::aftermath_columns(comm.key.size);
        comm.judged = std::min(met[index], comm.agreeing - std::min(comm.agreeing, aftermath));
        comm.forgotten = NumberSet{0, comm.judged} - columns_to_keep(comm.digest.columns, comm.judged, comm.key.size);
        if (comm.forgotten.empty()) comm.judged = 0;
        forgotten_calls_ += comm.forgotten.size() * comm.key.size;
    }
    sequence_.clear();
    std::ranges::fill(met, 0);
    for (const uint32_t comm : sequence) {
        if (met[comm]++ < comms_[comm].judged) sequence_.push_back(comm);
    }

    int64_t unjudged = 0;
    for (const Group& group : groups_) {
        const NumberSet judged = classify(group, 1, [](uint32_t, uint32_t) { return 0; }).front();
        unjudged += (judged.end() - judged.size()) * std::ssize(group.order.processes);
    }
    if (forgotten_calls_ < unjudged) forgotten_calls_ = 0;
    return unjudged;
}

// As align_clocks does, but with all of a clock's members at once.
std::map<uint64_t, ClockCorrection> SkimPlan::solve_clocks() const {
    std::map<uint64_t, ClockCorrection> solved;
    const auto is_solved = [&](const auto& entry) { return solved.contains(entry.first); };
    for (size_t before = no_id; solved.size() != before;) {
        before = solved.size();
        for (const Columns& comm : comms_) {
            const auto& clocks = comm.digest.clocks;
            if (comm.judged == 0) continue;
            if (solved.empty()) solved[clocks.begin()->first] = {};
            const auto anchor = std::ranges::find_if(clocks, is_solved);
            for (const auto& entry : clocks) {
                if (anchor == clocks.end() || is_solved(entry)) continue;
                OffsetBounds bounds;
                for (uint32_t column = 0; column < comm.judged; ++column) {
                    const ClockDigest& known = anchor->second[column];
                    const ClockDigest& own = entry.second[column];
                    if (known.first_exit_ns == long_ago || own.first_exit_ns == long_ago) continue;
                    bounds.narrow({known.arrivals.last_ns, known.first_exit_ns},
                                  {own.arrivals.last_ns, own.first_exit_ns});
                }
                if (bounds) solved[entry.first] = bounds.correction_from(solved[anchor->first]);
            }
        }
    }
    return solved;
}

Timetable SkimPlan::timetable() const {
    Timetable timetable{.clocks = solve_clocks()};
    for (const Columns& comm : comms_) {
        if (comm.judged == 0) continue;
        std::vector<Latecomer>& latecomers = timetable.comms[comm.key];
        latecomers.resize(comm.forgotten.size());
        for (const auto& [clock, times] : comm.digest.clocks) {
            const ClockCorrection correction = timetable.correction_of(clock);
            for (int64_t index = 0; index < comm.forgotten.size(); ++index) {
                Arrivals arrivals = times[comm.forgotten.at(index)].arrivals;
                arrivals.last_ns += correction.offset_ns;
                if (arrivals.runner_up_ns != long_ago) arrivals.runner_up_ns += correction.offset_ns;
                Latecomer& latecomer = latecomers[index];
                latecomer.arrivals.add(arrivals);
                if (latecomer.arrivals.last_member == arrivals.last_member)
                    latecomer = {latecomer.arrivals, clock, correction.error_ns};
            }
        }
    }
    return timetable;
}

Totals SkimPlan::totals_of(TimeSums sums, const Timetable& timetable) const {
    Totals totals = std::move(sums.totals);
    totals.ranks.resize(portions_.size());
    for (const auto& [process, total_ns, waiting_ns] : sums.processes) totals.ranks[process] = {total_ns, waiting_ns};
    for (const Columns& comm : comms_) {
        if (comm.judged == 0) continue;
        const TimeSums::OfComm& own = sums.comms.at(comm.key);
        totals.by_comm.emplace(comm.facts.number, own.row).first->second.name = comm.facts.name;
        const std::vector<Latecomer>& latecomers = timetable.comms.at(comm.key);
        for (size_t column = 0; column < latecomers.size(); ++column)
            blame_latecomer(totals.ranks, latecomers[column], own.held_up_ns[column]);
    }
    return totals;
}

CheckerState SkimPlan::applied_to(CheckerState state) const {
    state.read.resize(portions_.size());
    state.kept.resize(portions_.size());
    state.unjudged.resize(portions_.size());
    for (ProcessId process = 0; process < portions_.size(); ++process) {
        const NumberSet passed{state.read[process], judged_[process].end()};
        state.read[process] = std::max(state.read[process], passed.end());
        state.kept[process] = (state.kept[process] | passed) - forgotten_[process].calls;
        state.unjudged[process] = (state.unjudged[process] | passed) - judged_[process];
    }
    for (const Columns& comm : comms_) {
        if (comm.judged == 0) continue;
        const auto [known, is_new] = state.comms.try_emplace(comm.facts.number);
        Walk& walk = known->second.lineup.walk;
        if (is_new) walk = Walk{static_cast<size_t>(comm.key.size)};
        const auto kept = static_cast<uint32_t>(comm.judged - comm.forgotten.size());
        for (uint32_t member = 0; member < walk.rows.size(); ++member) walk.place(member, kept);
        walk.column += kept;
    }
    state.open_page = {};
    return state;
}

void SkimPlan::cut_pages(int64_t page_calls, const std::function<void(const Page&)>& take) const {
    std::vector<Page> pages{open_page_};
    std::vector<std::vector<uint32_t>> page_of(comms_.size());  // by comm and column
    for (const uint32_t index : sequence_) {
        if (pages.back().calls >= page_calls) pages.emplace_back();
        const Columns& comm = comms_[index];
        const int64_t column = std::ssize(page_of[index]);
        page_of[index].push_back(pages.size() - 1);
        pages.back().calls += comm.key.size;
        pages.back().add_seqs(comm.facts.number,
                              {comm.digest.least_first_seq + column, comm.digest.most_first_seq + column + 1});
    }
    std::vector<std::vector<NumberSet>> calls;  // by group and page
    calls.reserve(groups_.size());
    for (const Group& group : groups_) {
        calls.push_back(
            classify(group, pages.size(), [&](uint32_t comm, uint32_t column) { return page_of[comm][column]; }));
    }
    CallSet judged = judged_before_;
    for (size_t index = 0; index < pages.size(); ++index) {
        for (size_t group = 0; group < groups_.size(); ++group) {
            // Most of a group's processes have made equally many calls, too.
            ProcessId like = no_id;
            for (const ProcessId process : groups_[group].order.processes) {
                const NumberSet& portion = portions_[process].calls;
                if (like != no_id && portion == portions_[like].calls &&
                    judged_before_[process] == judged_before_[like]) {
                    judged[process] = judged[like];
                } else {
                    judged[process] = judged[process] | numbers_at(portion, calls[group][index]);
                    like = process;
                }
            }
        }
        Page& page = pages[index];
        if (page.seqs.size() > Page::most_comms_listed) page.seqs.clear();
        page.judged.swap(judged);
        take(page);
        page.judged.swap(judged);
    }
}

}  // namespace lockstep
