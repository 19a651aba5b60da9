#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "analysis/call_times.hpp"
#include "rules/meeting.hpp"

// What the checker needs to know of calls in order to skim them. It is gathered one process at a time and adds up in
// any order, so each process's calls can be read wherever they are.
namespace lockstep {

// Some calls of one process.
struct Portion {
    ProcessId process = 0;
    NumberSet calls;
    CallNumber first_unread = 0;  // by the checker
};

// A communicator, by what its members say of it. Its number is known only in the trace.
struct CommKey {
    int32_t world = 0;
    uint64_t identity = 0;
    int32_t size = 0;
    auto operator<=>(const CommKey&) const = default;
};

// A portion in memory, or the start of one. The trace has that one process, and each of its comms one member.
struct OwnCalls {
    const Portion& portion;
    const Trace& trace;
    std::span<const Seat> seats;  // by CommId: where that member really stands

    [[nodiscard]] CommKey key_of(CommId id) const {
        return {trace.comms[id].world, trace.comms[id].identity, seats[id].size};
    }
};

// A lane's calls count up to the first that is worth a look by itself, such as one that has not returned.
struct ColumnDigest {
    uint32_t calls = 0;
    uint64_t sum = 0;       // zero if the calls of all members agree in everything that a check compares
    uint64_t kind = 0;      // the place, operation, thread and subject, which are among that
    bool was_read = false;  // a round has read one of them
};

// A column's calls on one clock.
struct ClockDigest {
    Arrivals arrivals;
    int64_t first_exit_ns = std::numeric_limits<int64_t>::max();  // long_ago unless all of them synchronised
};

// Its columns count from each lane's first call in the portions.
struct CommDigest {
    std::vector<ColumnDigest> columns;
    std::map<uint64_t, std::vector<ClockDigest>> clocks;
    int64_t least_first_seq = std::numeric_limits<int64_t>::max();
    int64_t most_first_seq = 0;
};

// The order in which some processes go through their lanes.
struct CallOrder {
    struct Move {
        uint32_t code = 0;  // 0 for a call that has no column

        Move() = default;
        Move(uint32_t lane, bool blocks) : code{(lane + 1) << 1 | (blocks ? 1 : 0)} {}
        explicit operator bool() const { return code != 0; }
        [[nodiscard]] uint32_t lane() const { return (code >> 1) - 1; }
        [[nodiscard]] bool blocks() const { return (code & 1) != 0; }
    };

    std::vector<CommKey> lanes;
    std::vector<Move> moves;  // one for each call
    std::vector<ProcessId> processes;
};

struct Digests {
    std::map<CommKey, CommDigest> comms;
    std::map<uint64_t, CallOrder> orders;  // by a hash

    void add(const OwnCalls& own);
    void add(Digests others);
};

// What it takes to time the calls of some columns.
struct Timetable {
    std::map<CommKey, std::vector<Latecomer>> comms;  // one for each of those columns
    std::map<uint64_t, ClockCorrection> clocks;       // those that are known

    [[nodiscard]] ClockCorrection correction_of(uint64_t clock) const;
};

struct TimeSums {
    struct OfComm {
        TimeRow row;
        std::vector<int64_t> held_up_ns;  // as in CallTime: the longest, for each column
    };
    struct OfProcess {
        ProcessId process = 0;
        int64_t total_ns = 0;
        int64_t waiting_ns = 0;
    };

    Totals totals;  // by operation and by site
    std::map<CommKey, OfComm> comms;
    std::vector<OfProcess> processes;

    // The portion is the process's calls in the timetable's columns.
    void add(const OwnCalls& own, const Timetable& timetable);
    void add(const TimeSums& others);
};

}  // namespace lockstep
