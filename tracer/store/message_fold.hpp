#pragma once

#include <functional>
#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "spool/message_batch.hpp"
#include "spool/reader.hpp"
#include "store/bookmark.hpp"
#include "store/message_table.hpp"

namespace lockstep::store {

// Brings one process's messages into the trace, from the log and from the ring, while its other records are folded.
class MessageFold {
public:
    // How far the rest of the fold has come.
    struct Position {
        std::function<int64_t(uint64_t ticks)> time_of;
        std::function<CallNumber()> end_call;
    };

    MessageFold(Database& database, ProcessId process, const spool::Reader& reader, Bookmark& mark, Position position);

    void take(const spool::MessageBatch& batch);
    // Once the log has been read to its end.
    void take_ring();
    // Writes everything. `log_is_read` says whether take_ring has had its turn.
    void flush(bool log_is_read);

private:
    struct Pending {
        MessageNumber first = 0;
        std::vector<Message> held;              // consecutive
        std::map<MessageNumber, Message> late;  // news of earlier ones
    };

    [[nodiscard]] MessageTable table(Series series) const { return {database_, log_of(process_, series)}; }
    void add(Series series, MessageNumber number, Message message);
    [[nodiscard]] bool has_context(int64_t number);
    void write(Series series);
    [[nodiscard]] bool is_worth_reading(const spool::MessageArea::Glance& glance) const;

    Database& database_;
    ProcessId process_;
    const spool::Reader& reader_;
    Bookmark& mark_;
    Position position_;
    Pending pending_[series_count];
    bool seen_[series_count] = {};
    bool ring_is_read_ = false;
    std::unordered_map<int64_t, bool> contexts_;
};

}  // namespace lockstep::store
