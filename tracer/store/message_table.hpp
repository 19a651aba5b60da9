#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "analysis/messages/supply.hpp"
#include "model/messages.hpp"
#include "store/events.hpp"
#include "store/message_chunk.hpp"

namespace lockstep::store {

// One series of one process's messages in a trace. Their contexts are numbered with those of its calls. Use it inside a
// transaction. It throws Damage.
class MessageTable {
public:
    MessageTable(Database& database, LogId log);

    [[nodiscard]] const StoredLog& state() const { return state_; }
    void set_state(bool keeps_all, Freshness freshness);

    // Adds these, in place of any with the same numbers that may yet end.
    void store(MessageNumber first, std::span<const Message> messages);
    // Visits those of these that are there, in order and some at a time.
    using Visitor = std::function<void(MessageNumber first, std::span<const Message> messages)>;
    void read(const NumberSet& numbers, const Visitor& visit);
    // With their errors and payloads.
    void remove(const NumberSet& numbers);
    // The messages that name a context below this one.
    [[nodiscard]] NumberSet older_than(int64_t context);

private:
    [[nodiscard]] std::vector<MessageChunk> take_chunks(NumberSet::Run numbers);
    void write(MessageNumber first, std::span<const Message> messages);
    void save_state();

    Database& database_;
    int64_t process_;
    Series series_;
    StoredLog state_;
};

inline constexpr const char* insert_message_chunk =
    "INSERT INTO message_chunks VALUES(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, "
    "?)";

// By LogId; empty if the trace has no messages.
[[nodiscard]] std::vector<StoredLog> stored_logs(Database& database);
// The one that holds this message, or one next to it if another program has dropped it meanwhile.
[[nodiscard]] StoredBatch batch_at(Database& database, LogId log, MessageNumber number);

// What the table `events` files a message's error and payload under, in place of a call's number.
[[nodiscard]] constexpr int64_t event_key(Series series, MessageNumber number) {
    return -1 - (number * series_count + static_cast<int64_t>(series));
}
// Visits the events of one kind of these messages.
void read_message_events(Database& database, LogId log, EventKind kind, const NumberSet& numbers,
                         const EventTable::Visitor& visit);

}  // namespace lockstep::store
