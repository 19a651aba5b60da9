#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "model/number_set.hpp"
#include "store/rows.hpp"

namespace lockstep {
struct Answer;
}

// An event is something that a call's chunk does not hold, filed under the call's number. Readers skip the kinds that
// they do not know; copying and dropping treat those like the rest.
namespace lockstep::store {

// Traces store the numbers, so a new kind goes last.
enum class EventKind : uint8_t {
    exit,           // a time, for a call that returned after its chunk was sealed
    wait,           // likewise, when the Wait that completed it began
    amendment,      // likewise, the number of the context that it has now
    error,          // a CallError
    payload,        // a Payload
    steps,          // some StoredSteps, under the call that follows the last of them
    loss,           // nothing: before this call, the spool overwrote some that were never folded
    returned,       // as exit, when the host returned from a call that a device reports on
    started,        // likewise, when the device started it
    observation,    // a StoredObservation, under a negative number for its kind, since it outlives the calls around it
    time_spent,     // a TimeSpentRecord, under -1
    message_error,  // as error, under a negative number for the message; see message_table.hpp
    message_payload,  // likewise
    answers,          // some Answers, under the call that follows the last of them
    source,           // what is kept of one source file, under -1 and its key; see source_table.hpp
};
constexpr EventKind last_of(EventKind) { return EventKind::source; }

struct StoredObservation {
    spool::ObservationRecord record;
    int64_t next_call = 0;
};

struct StoredStep {
    int64_t time_ns = 0;
    int64_t next_call = 0;
};

// One process's rows of the table `events`. Reading throws Damage.
class EventTable {
public:
    EventTable(Database& database, int64_t process) : database_{database}, process_{process} {}

    // Each replaces an earlier event of its kind for the call. An error or a payload may be for a message's key.
    void write_number(EventKind kind, int64_t call, int64_t number);
    void write(int64_t call, const CallError& error);
    void write(int64_t call, const Payload& payload);
    void write_loss(int64_t call);
    // `ordinal` must ascend within the process.
    void write(int64_t ordinal, const std::vector<StoredStep>& steps);
    void write(int64_t ordinal, int64_t next_call, const std::vector<Answer>& answers);
    // Keeps only the latest of its kind, and the fewer the larger the world is.
    void write(const StoredObservation& observation, int32_t world_size);
    // Keeps only those of the thread that computes most.
    void write(const spool::TimeSpentRecord& sums);

    // The kinds that the process has events of, known or not.
    [[nodiscard]] std::vector<int64_t> kinds();
    // Visits the events of these calls, in order. The body is for `unpack`.
    using Visitor = std::function<void(int64_t call, std::string_view body)>;
    void read(EventKind kind, const NumberSet& calls, const Visitor& visit);
    // The steps that come just before one of these calls.
    [[nodiscard]] std::vector<StoredStep> steps_before(const NumberSet& calls);
    // Those of the known kinds; within a kind, the oldest first.
    [[nodiscard]] std::vector<StoredObservation> observations();
    [[nodiscard]] std::optional<spool::TimeSpentRecord> time_spent();
    [[nodiscard]] std::vector<Answer> answers();
    // Removes the events of the calls that are gone. `remaining` includes the calls that are yet to come.
    void remove(const NumberSet& gone, const NumberSet& remaining);

private:
    // `shown` is a number that the view of calls needs.
    void put(EventKind kind, int64_t call, int64_t ordinal, std::optional<int64_t> shown, std::string_view body);
    void remove_steps(int64_t end_call, const NumberSet& remaining);

    Database& database_;
    int64_t process_;
};

// Puts many steps into one event, since a job may have one for every few calls.
class StepWriter {
public:
    explicit StepWriter(EventTable events) : events_{events} {}

    // Ordinals must ascend within a process.
    void append(int64_t ordinal, StoredStep step);
    void flush();

private:
    EventTable events_;
    int64_t first_ordinal_ = 0;
    std::vector<StoredStep> steps_;
};

}  // namespace lockstep::store

namespace lockstep::spool {
LOCKSTEP_LAYOUT(store::StoredStep, x.time_ns, x.next_call);
LOCKSTEP_LAYOUT(store::StoredObservation, x.record, x.next_call);
}  // namespace lockstep::spool
