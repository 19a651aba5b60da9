#include "store/version_1.hpp"

#include <algorithm>
#include <array>

#include "model/hash.hpp"
#include "store/bookmark.hpp"
#include "store/call_writer.hpp"
#include "store/roster.hpp"
#include "store/schema.hpp"

namespace lockstep::store {
namespace {

struct OpenCall {
    spool::Position entry = 0;
    int64_t call = 0;
};

struct OldBookmark {
    Bookmark rest;
    std::vector<OpenCall> open_calls;
};

}  // namespace
}  // namespace lockstep::store

namespace lockstep::spool {
LOCKSTEP_LAYOUT(store::OpenCall, x.entry, x.call);
LOCKSTEP_LAYOUT(store::OldBookmark, x.rest.position, x.rest.clock, x.rest.last_enter_ns, x.rest.next_context,
                x.rest.segments, x.open_calls, x.rest.composites, x.rest.problem);
}  // namespace lockstep::spool

namespace lockstep::store {
namespace {

constexpr const char* old_tables[] = {
    "CREATE TABLE fingerprints(key INTEGER PRIMARY KEY, op TEXT, shape TEXT, dtype TEXT, device TEXT, count INT, "
    "bytes INT, recv_shape TEXT, recv_dtype TEXT, recv_device TEXT, recv_count INT, root INT, reduce_op TEXT, "
    "in_place INT, memory TEXT, body BLOB)",
    "CREATE TABLE parts(key INTEGER PRIMARY KEY, body BLOB)",
    "CREATE TABLE chunks(revision INTEGER PRIMARY KEY, process INT, first_call INT, calls INT, least_context INT, "
    "least_seq INT, least_ns INT, seq_at INT, enter_at INT, duration_at INT, parent_at INT, wait_at INT, stride INT, "
    "checksum INT, digits BLOB)",
    "CREATE UNIQUE INDEX chunks_by_call ON chunks(process, first_call)",
    "CREATE TABLE details(process INT, call INT, error_code INT, error TEXT, error_class INT, payload BLOB, "
    "PRIMARY KEY(process, call)) WITHOUT ROWID",
    "CREATE TABLE steps(process INT, number INT, marks BLOB, PRIMARY KEY(process, number)) WITHOUT ROWID",
};

// A chunk has a line of decimal characters for each call, with these fields. The first three count from a least value.
enum Field : uint8_t { context, seq, enter, duration, parent, wait, field_count };

void convert_chunk(Rows& row, CallWriter& writer) {
    constexpr int64_t most_calls = 256;
    constexpr int64_t widest_field = 19;
    const int64_t first_call = row.integer();
    const int64_t calls = row.integer(1, most_calls);
    const std::array least{row.integer(0, largest_number), row.integer(0, largest_number),
                           row.integer(-longest_time_ns, longest_time_ns)};
    std::array<int64_t, field_count> ends{};
    int64_t stride = 0;
    for (int64_t& end : ends) end = stride = row.integer(stride, stride + widest_field);
    const int64_t checksum = row.integer();
    const std::string_view digits = row.bytes();
    const uint64_t expected = hash_of(spool::checksum(digits), first_call, least[context], least[seq], least[enter],
                                      ends[context], ends[seq], ends[enter], ends[duration], ends[parent]);
    if (stride == 0 || std::ssize(digits) != calls * stride || checksum != static_cast<int32_t>(expected)) {
        throw Damage{"some calls do not match their checksum"};
    }
    if (first_call != writer.end_call()) throw Damage{"some calls are missing, or are there twice"};

    for (const char* line = digits.data(); line != digits.data() + digits.size(); line += stride) {
        std::array<uint64_t, field_count> values{};
        for (int64_t field = 0, at = 0; field < field_count; ++field) {
            for (; at < ends[field]; ++at) values[field] = values[field] * 10 + (line[at] & 0xf);
        }
        StoredCall call{.context = checked_sum(least[context], values[context], largest_number),
                        .seq = checked_sum(least[seq], values[seq], largest_number),
                        .enter_ns = checked_sum(least[enter], values[enter], longest_time_ns),
                        .parent_distance = checked_sum(0, values[parent], largest_number)};
        if (values[duration] > 0) call.exit_ns = checked_sum(call.enter_ns, values[duration] - 1, longest_time_ns);
        if (values[wait] > 0) call.wait_ns = checked_sum(call.enter_ns, values[wait] - 1, longest_time_ns);
        writer.append(call);
    }
}

void convert_calls(Database& database, int64_t& revision, const ProcessRow& process) {
    CallWriter writer{database, revision, process.id, process.first_call};
    for (Rows rows = database.query("SELECT first_call, calls, least_context, least_seq, least_ns, seq_at, enter_at, "
                                    "duration_at, parent_at, wait_at, stride, checksum, digits FROM old_chunks "
                                    "WHERE process = ? ORDER BY first_call",
                                    {process.id});
         rows.next();) {
        convert_chunk(rows, writer);
    }
    if (writer.end_call() != process.end_call) throw Damage{"some calls are missing"};
    writer.flush();
    // The next process's chunks take the room.
    database.run("DELETE FROM old_chunks WHERE process = ?", {process.id});
}

void convert_events(Database& database, const ProcessRow& process) {
    EventTable events{database, process.id};
    for (Rows rows = database.query("SELECT call, payload, error_class NOT NULL, error_class, error_code, error "
                                    "FROM details WHERE process = ?",
                                    {process.id});
         rows.next();) {
        const int64_t call = rows.integer(0, largest_number);
        if (const std::string_view payload = rows.bytes(); !payload.empty())
            events.write(call, unpack<Payload>(payload));
        if (rows.flag()) {
            events.write(call,
                         CallError{rows.enumerator<ErrorClass>(), static_cast<int32_t>(rows.integer()), rows.text()});
        }
    }
    for (Rows rows = database.query("SELECT number, marks FROM steps WHERE process = ?", {process.id}); rows.next();) {
        const int64_t ordinal = rows.integer(0, largest_number);
        events.write(ordinal, unpack<std::vector<StoredStep>>(rows.bytes()));
    }
    // Version 1 dropped history without anyone having looked at it.
    if (std::ranges::count(process.facts.gaps, GapKind::history_dropped, &Gap::kind) > 0) {
        events.write_loss(process.first_call);
    }
}

// Some at a time, so that the new rows take the room of the old ones.
void move_keyed_rows(Database& database, const std::string& table, const std::string& columns) {
    const std::string some = " FROM old_" + table + " ORDER BY key LIMIT 4096";
    const std::string move = "INSERT INTO " + table + " SELECT " + columns + some + "; DELETE FROM old_" + table +
                             " WHERE key IN (SELECT key" + some + ")";
    do {
        database.run_script(move);
    } while (database.number("SELECT changes()") > 0);
    database.run_script("DROP TABLE old_" + table);
}

void convert_bookmark(Database& database, const ProcessRow& process) {
    if (process.bookmark.empty()) return;
    const auto old = unpack<OldBookmark>(process.bookmark);
    for (const auto& [entry, call] : old.open_calls) note_open_call(database, process.id, entry, call);
    database.run("UPDATE processes SET bookmark = ? WHERE id = ?", {Blob{pack(old.rest)}, process.id});
}

}  // namespace

void set_version_1_aside(Database& database) {
    require_tables(database, old_tables);
    database.run_script(
        "ALTER TABLE chunks RENAME TO old_chunks; ALTER TABLE parts RENAME TO old_parts; "
        "ALTER TABLE fingerprints RENAME TO old_fingerprints");
}

void convert_version_1(Database& database) {
    move_keyed_rows(database, "parts", "*");
    move_keyed_rows(database, "fingerprints", "*, NULL");
    RunRow run = read_run(database);
    for (int64_t id = 0, count = Roster{database}.size(); id < count; ++id) {
        const ProcessRow process = read_process(database, id);
        convert_calls(database, run.revision, process);
        convert_events(database, process);
        convert_bookmark(database, process);
    }
    database.run_script("DROP TABLE old_chunks; DROP TABLE details; DROP TABLE steps");
    write_run(database, run);
}

}  // namespace lockstep::store
