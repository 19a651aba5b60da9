#include "store/events.hpp"

#include <algorithm>

#include "spool/answer_layout.hpp"
#include "store/chunk.hpp"

namespace lockstep::store {
namespace {

constexpr const char* select_from_call =
    "SELECT call, body FROM events WHERE process = ? AND kind = ? AND call >= ? ORDER BY call, ordinal";

// The set's least number that is not below this one.
std::optional<int64_t> next_in(const NumberSet& numbers, int64_t number) {
    const int64_t index = numbers.count_below(number);
    return index < numbers.size() ? std::optional{numbers.at(index)} : std::nullopt;
}

int64_t place_of(ObservationKind kind) { return -1 - static_cast<int64_t>(kind); }

// Every excerpt loads those of all processes.
int64_t most_observations(ObservationKind kind, int32_t world_size) {
    constexpr int64_t least_groups = 32, most_groups = 1024, groups_in_world = 1 << 16;
    if (kind == ObservationKind::no_gradient) return 1;
    return std::clamp(groups_in_world / std::max(world_size, 1), least_groups, most_groups);
}

}  // namespace

void EventTable::put(EventKind kind, int64_t call, int64_t ordinal, std::optional<int64_t> shown,
                     std::string_view body) {
    database_.run("REPLACE INTO events VALUES(?, ?, ?, ?, ?, ?)", {process_, kind, call, ordinal, shown, Blob{body}});
}

void EventTable::write_number(EventKind kind, int64_t call, int64_t number) {
    put(kind, call, 0, kind == EventKind::wait ? std::nullopt : std::optional{number}, pack(number));
}

void EventTable::write(int64_t call, const CallError& error) {
    put(call < 0 ? EventKind::message_error : EventKind::error, call, 0, error.code, pack(error));
}

void EventTable::write(int64_t call, const Payload& payload) {
    put(call < 0 ? EventKind::message_payload : EventKind::payload, call, 0, std::nullopt, pack(payload));
}

void EventTable::write_loss(int64_t call) { put(EventKind::loss, call, 0, std::nullopt, ""); }

void EventTable::write(int64_t ordinal, const std::vector<StoredStep>& steps) {
    if (!steps.empty()) put(EventKind::steps, steps.back().next_call, ordinal, std::nullopt, pack(steps));
}

void EventTable::write(int64_t ordinal, int64_t next_call, const std::vector<Answer>& answers) {
    if (!answers.empty()) put(EventKind::answers, next_call, ordinal, std::nullopt, pack(answers));
}

std::vector<Answer> EventTable::answers() {
    std::vector<Answer> found;
    for (Rows rows = database_.query(select_from_call, {process_, EventKind::answers, 0}); rows.next();) {
        static_cast<void>(rows.integer());
        std::ranges::move(unpack<std::vector<Answer>>(rows.bytes()), std::back_inserter(found));
    }
    return found;
}

void EventTable::write(const StoredObservation& observation, int32_t world_size) {
    const ObservationKind kind = observation.record.kind;
    const int64_t ordinal = observation.record.ordinal;
    if (ordinal < 0 || ordinal > largest_number) throw Damage{"an observation has an impossible number"};
    put(EventKind::observation, place_of(kind), ordinal, std::nullopt, pack(observation));
    database_.run("DELETE FROM events WHERE process = ? AND kind = ? AND call = ? AND ordinal <= ?",
                  {process_, EventKind::observation, place_of(kind), ordinal - most_observations(kind, world_size)});
}

void EventTable::write(const spool::TimeSpentRecord& sums) {
    const std::optional<spool::TimeSpentRecord> earlier = time_spent();
    if (!earlier || earlier->thread == sums.thread || earlier->computing_ns < sums.computing_ns)
        put(EventKind::time_spent, -1, 0, std::nullopt, pack(sums));
}

std::optional<spool::TimeSpentRecord> EventTable::time_spent() {
    Rows row =
        database_.query("SELECT body FROM events WHERE process = ? AND kind = ?", {process_, EventKind::time_spent});
    return row.next() ? std::optional{unpack<spool::TimeSpentRecord>(row.bytes())} : std::nullopt;
}

std::vector<StoredObservation> EventTable::observations() {
    std::vector<StoredObservation> found;
    Rows rows =
        database_.query(select_from_call, {process_, EventKind::observation, place_of(last_of(ObservationKind{}))});
    while (rows.next()) {
        static_cast<void>(rows.integer());
        found.push_back(unpack<StoredObservation>(rows.bytes()));
    }
    return found;
}

std::vector<int64_t> EventTable::kinds() {
    std::vector<int64_t> kinds;
    for (int64_t least = 0;; least = kinds.back() + 1) {
        Rows row =
            database_.query("SELECT kind FROM events WHERE process = ? AND kind >= ? ORDER BY kind", {process_, least});
        if (!row.next()) return kinds;
        kinds.push_back(row.integer(least, largest_number));
    }
}

void EventTable::read(EventKind kind, const NumberSet& calls, const Visitor& visit) {
    // An event of another call ends the query, and the next one leaps to the next call that is wanted.
    for (std::optional<int64_t> from = next_in(calls, 0); from;) {
        Rows rows = database_.query(select_from_call, {process_, kind, *from});
        for (;;) {
            if (!rows.next()) return;
            const int64_t call = rows.integer(*from, largest_number);
            from = next_in(calls, call);
            if (from != call) break;
            visit(call, rows.bytes());
        }
    }
}

std::vector<StoredStep> EventTable::steps_before(const NumberSet& calls) {
    std::vector<StoredStep> found;
    for (std::optional<int64_t> from = next_in(calls, 0); from;) {
        Rows rows = database_.query(select_from_call, {process_, EventKind::steps, *from});
        for (;;) {
            if (!rows.next()) return found;
            const int64_t last_call = rows.integer(*from, largest_number);
            for (const StoredStep& step : unpack<std::vector<StoredStep>>(rows.bytes())) {
                if (calls.contains(step.next_call)) found.push_back(step);
            }
            from = next_in(calls, last_call);
            if (from != last_call) break;
        }
    }
    return found;
}

void EventTable::remove_steps(int64_t end_call, const NumberSet& remaining) {
    std::vector<std::pair<int64_t, int64_t>> unused;
    for (Rows rows =
             database_.query("SELECT call, ordinal, body FROM events WHERE process = ? AND kind = ? AND call < ?",
                             {process_, EventKind::steps, end_call});
         rows.next();) {
        const std::pair<int64_t, int64_t> row{rows.integer(), rows.integer()};
        const auto remains = [&](const StoredStep& step) { return remaining.contains(step.next_call); };
        if (std::ranges::none_of(unpack<std::vector<StoredStep>>(rows.bytes()), remains)) unused.push_back(row);
    }
    for (const auto& [call, ordinal] : unused) {
        database_.run("DELETE FROM events WHERE process = ? AND kind = ? AND call = ? AND ordinal = ?",
                      {process_, EventKind::steps, call, ordinal});
    }
}

void EventTable::remove(const NumberSet& gone, const NumberSet& remaining) {
    // A loss between two calls that remain stays between them.
    NumberSet losses;
    read(EventKind::loss, gone, [&](int64_t call, std::string_view) {
        if (const auto next = next_in(remaining, call); next && remaining.count_below(call) > 0) losses.add(*next);
    });
    for (const int64_t kind : kinds()) {
        if (kind == static_cast<int64_t>(EventKind::steps)) {
            remove_steps(remaining.runs().back().first, remaining);
            continue;
        }
        for (const auto [first, end] : gone.runs()) {
            database_.run("DELETE FROM events WHERE process = ? AND kind = ? AND call >= ? AND call < ?",
                          {process_, kind, first, end});
        }
    }
    for (int64_t index = 0; index < losses.size(); ++index) write_loss(losses.at(index));
}

void StepWriter::append(int64_t ordinal, StoredStep step) {
    // A longer row would spill into a page of its own.
    constexpr size_t most_steps_in_row = 64;
    if (steps_.empty()) first_ordinal_ = ordinal;
    steps_.push_back(step);
    if (steps_.size() == most_steps_in_row) flush();
}

void StepWriter::flush() { events_.write(first_ordinal_, std::exchange(steps_, {})); }

}  // namespace lockstep::store
