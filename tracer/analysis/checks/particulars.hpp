#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "analysis/made_groups.hpp"
#include "analysis/messages/progress.hpp"
#include "model/process.hpp"
#include "model/time_spent.hpp"

// What a check knows about a case beyond its kind, call and suspects. analysis/wording has the sentences for each.
namespace lockstep {

using Ranks = std::vector<int32_t>;    // world ranks, ascending
using Members = std::vector<int32_t>;  // indexes in Comm::members, ascending

// A column's arguments break one of tracer/rules.
struct BrokenRule {
    std::string message;   // the rule's own, which the guard prints too
    CallRef swapped_with;  // the suspect's later call, if it made the two in the wrong order
    CallRef usual_call;    // what came at this point in the loop's last round, if only some ranks make it now
    Ranks unusual_ranks;   // those that do not
    CallRef refused_call;  // a suspect's, that got an error with a text
};

// The calls of a column come by different paths, and nothing shows who skipped what.
struct DifferentCalls {
    enum class Trouble : uint8_t { mismatch, hang };

    Trouble trouble = Trouble::mismatch;
    std::vector<CallRef> trouble_calls;  // where it showed, if the column's own arguments fit
    BrokenRule rule;                     // that the mismatch broke
    bool might_be_one = false;
};

// The calls of a column are for different parts of the model.
struct DifferentModules {
    std::vector<std::string> skipped;  // those that only some ranks ran, if the others' next calls show it
    Ranks having;
    Ranks lacking;
    bool swapped = false;
};

struct DifferentGroups {
    MadeGroup group;
    bool skipped = false;  // the callers of the second request seem to have passed over the first
};

struct AbsenceFromGroup {
    int64_t number = 0;
    GroupRequest request;
};

// The library failed the call, for a reason that no rule finds.
struct LibraryError {
    Ranks ranks;
    bool amounts_agree = false;  // although it reported a truncation
};

enum class Blame : uint8_t { having, lacking, both };

// Some members made a call, and others did not.
struct Absence {
    enum class Sequel : uint8_t { none, out_of_step, log_ends, gave_up, stopped_at_once };

    Members having;
    Members lacking;
    uint32_t column = 0;  // where the lacking ones have no call
    uint32_t length = 1;  // in columns
    Blame blame = Blame::lacking;
    Sequel sequel = Sequel::none;
    int64_t waited_ns = 0;  // before the others gave up
};

// The members' numbers of calls differ after calls that nobody has seen.
struct UnseenCause {
    Ranks having;
    Ranks lacking;
    int64_t noticed_at_seq = no_seq;
};

// The finding's communicator is the group that was probably meant, if any.
struct Outsider {
    CallRef constructor;  // the call that gave the rank no communicator
};

struct WrongDelivery {
    int32_t sender = 0;  // a world rank; the receiver made the case's call
    Ranks receivers;
};

struct DifferentResults {
    Ranks dissenters;
    bool has_majority = false;
    bool may_be_rounding = false;
};

struct ChangedInput {
    Ranks ranks;
    bool vectors = false;  // the counts, displacements or types, and not the data
};

struct NonFinite {
    bool nan = false;       // else an infinity
    std::string parameter;  // whose gradient holds it, if that is known
    bool is_first = true;   // of the episodes in its world
};

// Parameters that should be equal on all ranks are not.
struct Drift {
    std::vector<std::string> parameters;
    bool has_reference = false;  // the suspects are the odd ones out, and not just everyone
    CallRef seen_at;             // another rank's call, since a suspect may count its steps differently
    CallRef equal_at;            // the last at which the ranks agreed, if any
    bool unchanged = false;      // the suspects still have the values of then
};

struct RequestLeak {};

struct CommLeak {
    int64_t count = 0;
    bool exhausted = false;  // the library then failed to make another
};

struct SwappedSites {};

struct OverlappingThreads {
    CallRef earlier;  // had not returned when the case's call began
};

struct ThreadsOutOfTurn {};

struct CrossedOrder {
    bool on_device = false;     // the calls were only queued, and which have finished is unknown
    ProcessId gave_up = no_id;  // one whose wait timed out
};

struct Repair {
    std::string name;
};

struct Deadlock {
    std::vector<std::vector<ProcessId>> crowds;  // those that stand at one place, ascending
    Ranks bystanders;                            // stuck, but not part of the cause
    CallRef usual_call;                          // of a crowd, if it came at this point in the loop's last round
};

struct Death {
    enum class Arguments : uint8_t { not_cleared, agree, agree_so_far };

    std::vector<ProcessId> processes;
    Arguments arguments = Arguments::not_cleared;
};

// The job was killed from outside.
struct Interruption {
    std::vector<ProcessId> vanished;  // the few that were killed outright, while the rest had a warning
};

// Processes that failed alike, outside any collective; the first comes first.
struct RankFailure {
    std::vector<ProcessId> processes;
    bool victims = false;  // their library had given up on the others
};

struct Stall {
    std::vector<ProcessId> stalled;
    std::vector<ProcessId> waiters;
    ProcessId first_waiter = no_id;
};

// All members have come to a call, and agree.
struct StuckCall {
    Members not_started;  // by their devices, while others have
    Members finished;
    Members silent;  // last seen long before the others
    ProcessId gave_up = no_id;
    int64_t for_ns = 0;  // 0 if unknown
};

// Processes whose devices report nothing have stopped queueing.
struct UnseenStandstill {
    std::vector<ProcessId> processes;
    ProcessId gave_up = no_id;
    bool unequal = false;  // some have queued more than others
};

struct Straggler {
    int64_t last_arrivals = 0;
    int64_t caused_ns = 0;
    int64_t by_messages_ns = 0;  // a part of that
    std::optional<TimeSpent::InStretch> loss;
};

struct FaultyMessages {
    MessageFault fault;
};

// The trace itself says what it lacks.
struct RecordedGap {
    Gap gap;
    Ranks ranks;
};

struct UnrecordedRanks {
    Ranks ranks;
    bool may_not_have_started = false;
};

// The checker went on without one member's calls.
struct LateRecord {
    CommId comm = no_id;
};

struct LogEndsEarly {
    Ranks ranks;
    CallRef next_call;  // of the others
};

// There were too many findings to list.
struct LeftOut {
    int64_t findings = 0;
};

using Particulars =
    std::variant<BrokenRule, DifferentCalls, DifferentModules, DifferentGroups, AbsenceFromGroup, LibraryError, Absence,
                 UnseenCause, Outsider, WrongDelivery, DifferentResults, ChangedInput, NonFinite, Drift, RequestLeak,
                 CommLeak, SwappedSites, OverlappingThreads, ThreadsOutOfTurn, CrossedOrder, Repair, Deadlock, Death,
                 Interruption, RankFailure, Stall, StuckCall, UnseenStandstill, Straggler, RecordedGap, UnrecordedRanks,
                 LateRecord, LogEndsEarly, LeftOut, FaultyMessages>;

}  // namespace lockstep
