#include "store/message_table.hpp"

#include <algorithm>

#include "store/chunk.hpp"
#include "store/number_set_layout.hpp"

namespace lockstep::store {
namespace {

// From the chunk that holds this number, or else the one after it.
#define LOCKSTEP_CHUNKS_FROM                                                                       \
    " FROM message_chunks WHERE process = ?1 AND series = ?2 AND first >= coalesce((SELECT first " \
    "FROM message_chunks WHERE process = ?1 AND series = ?2 AND first <= ?3 ORDER BY first DESC), 0) ORDER BY first"

MessageChunk read_chunk(Rows& row) {
    static_cast<void>(row.integer());
    static_cast<void>(row.integer());
    MessageChunk chunk{row.integer(0, largest_number), row.integer(1, 1'000'000), row.integer(0, largest_number)};
    for (int64_t& least : chunk.least) least = row.integer();
    const int64_t checksum = row.integer();
    chunk.legend = DigitTable::read(row, MessageChunk::legend_columns);
    chunk.lines = DigitTable::read(row, MessageChunk::columns - MessageChunk::legend_columns);
    chunk.anchors = row.text();
    if (checksum != chunk.checksum()) throw Damage{"some messages do not match their checksum"};
    return chunk;
}

StoredLog read_state(Rows& row) {
    StoredLog state{.keeps_all = row.flag(), .freshness = row.enumerator<Freshness>()};
    state.numbers = unpack<NumberSet>(row.bytes());
    return state;
}

}  // namespace

MessageTable::MessageTable(Database& database, LogId log)
    : database_{database}, process_{process_of(log)}, series_{series_of(log)} {
    Rows row = database_.query(
        "SELECT keeps_all, freshness, numbers FROM message_logs WHERE process = ? AND series = ?", {process_, series_});
    if (row.next()) state_ = read_state(row);
}

void MessageTable::save_state() {
    database_.run("REPLACE INTO message_logs VALUES(?, ?, ?, ?, ?)",
                  {process_, series_, state_.keeps_all, state_.freshness, Blob{pack(state_.numbers)}});
}

void MessageTable::set_state(bool keeps_all, Freshness freshness) {
    if (state_.keeps_all == keeps_all && state_.freshness == freshness) return;
    state_.keeps_all = keeps_all;
    state_.freshness = freshness;
    save_state();
}

std::vector<MessageChunk> MessageTable::take_chunks(NumberSet::Run numbers) {
    std::vector<MessageChunk> chunks;
    for (Rows rows = database_.query("SELECT *" LOCKSTEP_CHUNKS_FROM, {process_, series_, numbers.first});
         rows.next();) {
        MessageChunk chunk = read_chunk(rows);
        if (chunk.first >= numbers.end) break;
        if (chunk.end() > numbers.first) chunks.push_back(std::move(chunk));
    }
    if (chunks.empty()) return chunks;
    database_.run("DELETE FROM message_chunks WHERE process = ? AND series = ? AND first BETWEEN ? AND ?",
                  {process_, series_, chunks.front().first, chunks.back().first});
    return chunks;
}

void MessageTable::write(MessageNumber first, std::span<const Message> messages) {
    while (!messages.empty()) {
        const MessageChunk chunk = MessageChunk::of(first, messages);
        std::vector<Parameter> values{process_, series_, first, chunk.unit_ns, chunk.pace};
        values.insert(values.end(), chunk.least.begin(), chunk.least.end());
        values.emplace_back(chunk.checksum());
        for (const DigitTable* table : {&chunk.legend, &chunk.lines})
            values.insert(values.end(), {table->layout().packed(), table->lines(), Blob{table->bytes()}});
        values.emplace_back(Blob{chunk.anchors});
        static_cast<void>(database_.query_with(insert_message_chunk, values).next());
        first = chunk.end();
        messages = messages.subspan(chunk.lines.lines());
    }
}

void MessageTable::store(MessageNumber first, std::span<const Message> messages) {
    if (messages.empty()) return;
    const MessageNumber end = first + std::ssize(messages);
    // New messages fill up the chunk before them.
    const std::vector<MessageChunk> chunks = take_chunks({first - (end > state_.numbers.end() ? 1 : 0), end});
    const MessageNumber start = chunks.empty() ? first : std::min(first, chunks.front().first);
    std::vector<Message> all((chunks.empty() ? end : std::max(end, chunks.back().end())) - start);
    std::ranges::copy(messages, all.begin() + (first - start));
    for (const MessageChunk& chunk : chunks) {
        MessageNumber number = chunk.first;
        for (const Message& stored : chunk.decode()) {
            Message& message = all[number - start];
            if (number < first || number >= end || !may_yet_end(stored.state) || message.state < stored.state)
                message = stored;
            ++number;
        }
    }
    write(start, all);
    state_.numbers = state_.numbers | NumberSet{first, end};
    save_state();
}

void MessageTable::read(const NumberSet& numbers, const Visitor& visit) {
    MessageNumber first = 0;
    std::vector<Message> decoded;
    const NumberSet wanted = numbers & state_.numbers;
    for (NumberSet::Run run : wanted.runs()) {
        const auto visit_decoded = [&] {
            const MessageNumber end = std::min(run.end, first + std::ssize(decoded));
            if (run.first >= end) return;
            if (run.first < first) throw Damage{"some messages are missing"};
            visit(run.first, std::span{decoded}.subspan(run.first - first, end - run.first));
            run.first = end;
        };
        visit_decoded();
        if (run.first == run.end) continue;
        for (Rows rows = database_.query("SELECT *" LOCKSTEP_CHUNKS_FROM, {process_, series_, run.first});
             run.first < run.end;) {
            if (!rows.next()) throw Damage{"some messages are missing"};
            const MessageChunk chunk = read_chunk(rows);
            first = chunk.first;
            decoded = chunk.decode();
            visit_decoded();
        }
    }
}

void MessageTable::remove(const NumberSet& numbers) {
    for (const NumberSet::Run run : numbers.runs()) {
        for (const EventKind kind : {EventKind::message_error, EventKind::message_payload}) {
            database_.run(
                "DELETE FROM events WHERE process = ?1 AND kind = ?2 AND call BETWEEN ?3 AND ?4 AND (call - ?3) % ?5 = "
                "0",
                {process_, kind, event_key(series_, run.end - 1), event_key(series_, run.first), series_count});
        }
    }
    const NumberSet gone = numbers & state_.numbers;
    for (const auto [first, end] : gone.runs()) {
        // Those in between go unread.
        std::vector<MessageChunk> edges = take_chunks({first, first + 1});
        for (MessageChunk& last : take_chunks({end - 1, end})) edges.push_back(std::move(last));
        database_.run("DELETE FROM message_chunks WHERE process = ? AND series = ? AND first >= ? AND first < ?",
                      {process_, series_, first, end});
        for (const MessageChunk& chunk : edges) {
            const std::vector<Message> messages = chunk.decode();
            if (chunk.first < first) write(chunk.first, std::span{messages}.first(first - chunk.first));
            if (chunk.end() > end) write(end, std::span{messages}.last(chunk.end() - end));
        }
    }
    if (gone.empty()) return;
    state_.numbers = state_.numbers - gone;
    save_state();
}

NumberSet MessageTable::older_than(int64_t context) {
    NumberSet numbers;
    for (Rows rows = database_.query("SELECT *" LOCKSTEP_CHUNKS_FROM, {process_, series_, 0}); rows.next();) {
        const MessageChunk chunk = read_chunk(rows);
        if (chunk.least[MessageChunk::context] >= context) break;
        MessageNumber number = chunk.first;
        if (number < numbers.end()) throw Damage{"some messages are there twice"};
        for (const Message& message : chunk.decode()) {
            if (message.context < context) numbers.add(number);
            ++number;
        }
    }
    return numbers;
}

std::vector<StoredLog> stored_logs(Database& database) {
    std::vector<StoredLog> logs;
    for (Rows rows = database.query("SELECT process, series, keeps_all, freshness, numbers FROM message_logs");
         rows.next();) {
        if (logs.empty()) logs.resize(database.number("SELECT count(*) FROM processes").value_or(0) * series_count);
        const auto process = static_cast<ProcessId>(rows.integer(0, std::ssize(logs) / series_count - 1));
        const LogId log = log_of(process, rows.enumerator<Series>());
        logs[log] = read_state(rows);
    }
    return logs;
}

StoredBatch batch_at(Database& database, LogId log, MessageNumber number) {
    Rows row = database.query(
        "SELECT first + messages, least_enter * unit_ns + (SELECT clock_offset_ns FROM processes WHERE id = ?1), "
        "least_next_call" LOCKSTEP_CHUNKS_FROM,
        {process_of(log), series_of(log), number});
    if (!row.next()) return {number + 1};
    return {std::max(row.integer(0, largest_number), number + 1), row.integer(), row.integer(0, largest_number)};
}

void read_message_events(Database& database, LogId log, EventKind kind, const NumberSet& numbers,
                         const EventTable::Visitor& visit) {
    const Series series = series_of(log);
    for (const auto [first, end] : numbers.runs()) {
        const int64_t least = event_key(series, end - 1), most = event_key(series, first);
        for (Rows rows = database.query("SELECT call, body FROM events WHERE process = ?1 AND kind = ?2 AND call "
                                        "BETWEEN ?3 AND ?4 AND (call - ?3) % ?5 = 0",
                                        {process_of(log), kind, least, most, series_count});
             rows.next();) {
            const MessageNumber number = (-1 - rows.integer(least, most)) / series_count;
            visit(number, rows.bytes());
        }
    }
}

}  // namespace lockstep::store
