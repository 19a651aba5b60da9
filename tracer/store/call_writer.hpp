#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "spool/slot.hpp"
#include "store/chunk.hpp"
#include "store/events.hpp"

namespace lockstep::store {

// Adds calls to one process. What is learnt of a call goes into its chunk until that is sealed, and then into an event.
// It holds a bounded number of calls, however many have not returned: those wait in the table `open_calls`.
class CallWriter {
public:
    CallWriter(Database& database, int64_t& revision, int64_t process, int64_t end_call)
        : database_{database},
          revision_{revision},
          process_{process},
          chunks_{database, process},
          events_{database, process},
          first_held_{end_call} {}

    [[nodiscard]] int64_t end_call() const { return first_held_ + std::ssize(held_); }
    // `entry` is the call's position in its spool, if it is to be found by that. Positions must ascend.
    void append(const StoredCall& call, spool::Position entry = unknown_entry) {
        if (held_.empty()) reopen_tail();
        if (held_.size() == most_held_calls) seal(most_held_calls / 2);
        held_.push_back(call);
        entries_.push_back(entry);
    }

    // The number of the call with this entry, unless it has returned or is not in the trace.
    [[nodiscard]] std::optional<int64_t> open_call(spool::Position entry);
    // The same for a call's payload. One that is incomplete can still be replaced after the call has returned.
    [[nodiscard]] std::optional<int64_t> call_of_payload(spool::Position entry, const Payload& payload);
    // These return whether there is such a call.
    bool set_exit(spool::Position entry, int64_t exit_ns) {
        return set(entry, EventKind::exit, &StoredCall::exit_ns, exit_ns);
    }
    bool set_wait(spool::Position entry, int64_t wait_ns) {
        return set(entry, EventKind::wait, &StoredCall::wait_ns, wait_ns);
    }
    bool set_return(spool::Position entry, int64_t returned_ns) {
        return set(entry, EventKind::returned, &StoredCall::returned_ns, returned_ns);
    }
    bool set_start(spool::Position entry, int64_t started_ns) {
        return set(entry, EventKind::started, &StoredCall::started_ns, started_ns);
    }
    bool set_context(spool::Position entry, int64_t context) {
        return set(entry, EventKind::amendment, &StoredCall::context, context);
    }

    // How many events have been written since this was last asked.
    [[nodiscard]] uint64_t take_event_count() { return std::exchange(event_count_, 0); }
    // Writes everything. The last chunk becomes the process's tail.
    void flush();

private:
    // A log starts with a clock record, so no call is there.
    static constexpr spool::Position unknown_entry = 0;
    // Calls are held back for a while, since most return soon.
    static constexpr size_t most_held_calls = 2048;

    [[nodiscard]] std::optional<size_t> held_index(spool::Position entry) const;
    bool set(spool::Position entry, EventKind kind, int64_t StoredCall::*field, int64_t value) {
        constexpr size_t latest_calls = 16;
        for (size_t index = entries_.size(), tries = std::min(index, latest_calls); tries > 0; --tries) {
            if (entries_[--index] != entry || entry == unknown_entry || held_[index].exit_ns != no_time) continue;
            held_[index].*field = value;
            return true;
        }
        return set_earlier(entry, kind, field, value);
    }
    bool set_earlier(spool::Position entry, EventKind kind, int64_t StoredCall::*field, int64_t value);
    void reopen_tail();
    void seal(size_t calls_to_hold);

    Database& database_;
    int64_t& revision_;
    int64_t process_;
    ChunkTable chunks_;
    EventTable events_;
    int64_t first_held_;
    std::vector<StoredCall> held_;
    std::vector<spool::Position> entries_;  // of the held calls; unknown for those of a reopened tail
    std::optional<bool> awaits_payloads_;   // spares the payloads of host memory a query
    uint64_t event_count_ = 0;
    size_t calls_in_last_chunk_ = most_calls_in_chunk;
};

void note_open_call(Database& database, int64_t process, spool::Position entry, int64_t call);

}  // namespace lockstep::store
