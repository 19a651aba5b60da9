#include "store/schema.hpp"

#include "spool/location.hpp"
#include "store/chunk.hpp"
#include "store/rows.hpp"

namespace lockstep::store {
namespace {

// docs/trace-format.md describes these. `run` must come first: see spool::owner_mark.
constexpr const char* tables[] = {
    "CREATE TABLE run(owner TEXT, run_id TEXT, command TEXT, source TEXT, start_unix_ns INT, gaps BLOB, revision INT)",

    "CREATE TABLE processes(id INTEGER PRIMARY KEY, revision INT, file INT, launch TEXT, world INT, rank INT, "
    "world_size INT, pid INT, host TEXT, clock INT, clock_offset_ns INT, program TEXT, library TEXT, "
    "visible_devices TEXT, imported INT, exits_known INT, times_known INT, threads_call INT, busy_threads INT, "
    "ending TEXT, code INT, last_seen_ns INT, first_call INT, end_call INT, waits BLOB, gaps BLOB, "
    "bookmark BLOB)",

    "CREATE TABLE communicators(id INTEGER PRIMARY KEY, revision INT, world INT, identity INT, kind INT, name TEXT, "
    "named_by INT, parent INT, parent_seq INT, made_by INT, place INT, matchable INT, size INT, first_group_size INT, "
    "cartesian BLOB)",
    "CREATE INDEX communicators_by_identity ON communicators(identity)",
    "CREATE TABLE members(comm INT, member INT, world_rank INT, process INT, joined INT, neighbors BLOB, "
    "PRIMARY KEY(comm, member)) WITHOUT ROWID",

    "CREATE TABLE fingerprints(key INTEGER PRIMARY KEY, op TEXT, shape TEXT, dtype TEXT, device TEXT, count INT, "
    "bytes INT, recv_shape TEXT, recv_dtype TEXT, recv_device TEXT, recv_count INT, root INT, reduce_op TEXT, "
    "in_place INT, memory TEXT, body BLOB)",
    "CREATE TABLE parts(key INTEGER PRIMARY KEY, body BLOB)",
    "CREATE TABLE places(key INTEGER PRIMARY KEY, site TEXT, function TEXT, body BLOB)",
    "CREATE TABLE contexts(process INT, number INT, comm INT, member INT, fingerprint INT, place INT, label TEXT, "
    "thread INT, nesting INT, PRIMARY KEY(process, number)) WITHOUT ROWID",

    "CREATE TABLE chunks(revision INTEGER PRIMARY KEY, process INT, first_call INT, calls INT, least_context INT, "
    "least_seq INT, least_ns INT, seq_at INT, enter_at INT, duration_at INT, parent_at INT, wait_at INT, stride INT, "
    "checksum INT, digits BLOB)",
    "CREATE UNIQUE INDEX chunks_by_call ON chunks(process, first_call)",
    "CREATE TABLE counting(n INTEGER PRIMARY KEY)",
    "CREATE TABLE details(process INT, call INT, error_code INT, error TEXT, error_class INT, payload BLOB, "
    "PRIMARY KEY(process, call)) WITHOUT ROWID",
    "CREATE TABLE steps(process INT, number INT, marks BLOB, PRIMARY KEY(process, number)) WITHOUT ROWID",

    "CREATE TABLE data(key INT, offset INT, total_bytes INT, frame BLOB)",
    "CREATE UNIQUE INDEX data_by_key ON data(key, offset)",
    "CREATE TABLE uses(process INT, segment INT, keys BLOB)",
    "CREATE TABLE saved_findings(id INTEGER PRIMARY KEY, kind TEXT, severity TEXT, comm_id INT, seq INT, op TEXT, "
    "suspects TEXT, message TEXT)",
};

// The view of calls cuts each one's fields out of its chunk's digits; see chunk.hpp.
constexpr const char* views = R"(
CREATE VIEW calls AS
SELECT (process << 40) + call AS id, (process << 40) + call - nullif(parent_distance, 0) AS parent, world, rank,
       comm AS comm_id, (SELECT name FROM communicators WHERE id = comm) AS comm,
       CASE WHEN comm NOT NULL THEN seq END AS seq, op, shape, dtype, device, count, bytes,
       recv_shape, recv_dtype, recv_device, recv_count, root, reduce_op, thread, label,
       enter_ns, enter_ns + nullif(duration, 0) - 1 AS exit_ns, (SELECT site FROM places WHERE key = place) AS site,
       (SELECT function FROM places WHERE key = place) AS function, in_place, memory,
       (SELECT error_code FROM details d WHERE d.process = cut.process AND d.call = cut.call) AS error_code
FROM (SELECT p.id AS process, k.first_call + n AS call, p.world, p.rank, c.comm, c.place, c.thread, c.label, f.*,
             least_seq + CAST(substr(digits, n * stride + seq_at + 1, enter_at - seq_at) AS INT) AS seq,
             clock_offset_ns + least_ns +
                 CAST(substr(digits, n * stride + enter_at + 1, duration_at - enter_at) AS INT) AS enter_ns,
             CAST(substr(digits, n * stride + duration_at + 1, parent_at - duration_at) AS INT) AS duration,
             CAST(substr(digits, n * stride + parent_at + 1, wait_at - parent_at) AS INT) AS parent_distance
      FROM processes p
      CROSS JOIN chunks k ON k.process = p.id
      CROSS JOIN counting ON n < k.calls
      CROSS JOIN contexts c ON c.process = p.id
          AND c.number = least_context + CAST(substr(digits, n * stride + 1, seq_at) AS INT)
      CROSS JOIN (SELECT key AS fingerprint, op, shape, dtype, device, count, bytes, recv_shape, recv_dtype,
                         recv_device, recv_count, root, reduce_op, in_place, memory FROM fingerprints) f
          ON f.fingerprint = c.fingerprint) cut;
CREATE VIEW comms AS
SELECT c.id AS comm_id, name, size,
       (SELECT json_group_array(world_rank) FROM (SELECT world_rank FROM members WHERE comm = c.id ORDER BY member))
           AS ranks,
       (SELECT site FROM places WHERE key = place) AS site, world
FROM communicators c;
CREATE VIEW findings AS SELECT id, kind, severity, comm_id, seq, op, suspects, message FROM saved_findings;
)";

}  // namespace

bool is_blank(Database& database) {
    return database.number("PRAGMA application_id") == 0 && !database.number("SELECT 1 FROM sqlite_schema");
}

void create_schema(Database& database, const RunRow& run) {
    database.run_script("PRAGMA application_id = " + std::to_string(spool::trace_application_id) +
                        "; PRAGMA user_version = " + std::to_string(trace_version));
    for (const char* table : tables) database.run_script(table);
    database.run_script(views);
    for (size_t call = 0; call < most_calls_in_chunk; ++call) database.run("INSERT INTO counting VALUES(?)", {call});
    write_run(database, run);
}

void check_schema(Database& database) {
    if (database.number("PRAGMA application_id") != spool::trace_application_id) {
        throw Error{database.path() + " is not a Lockstep trace: it is another program's database"};
    }
    const int64_t version = database.number("PRAGMA user_version").value_or(0);
    if (version > trace_version) {
        throw Error{database.path() + " has format version " + std::to_string(version) +
                    ", which is newer than this Lockstep reads (" + std::to_string(trace_version) +
                    "); upgrade Lockstep"};
    }
    if (version < 1) throw damaged(database.path(), "its format version is " + std::to_string(version));
    for (const std::string_view table : tables) {
        if (!database.number("SELECT 1 FROM sqlite_schema WHERE sql = ?", {table})) {
            const std::string_view name = table.substr(0, table.find('('));
            throw damaged(database.path(), "'" + std::string{name.substr(sizeof "CREATE")} + "' is missing or changed");
        }
    }
}

void check_pages(Database& database) {
    Rows verdict = database.query("PRAGMA quick_check(1)");
    if (!verdict.next()) return;
    if (const std::string_view text = verdict.bytes(); text != "ok") {
        throw damaged(database.path(), text.substr(text.rfind('\n') + 1));
    }
}

RunRow read_run(Database& database) {
    Rows row = database.query("SELECT run_id, command, source, start_unix_ns, gaps, revision FROM run");
    if (!row.next()) throw Damage{"it does not say which run it is of"};
    return {row.text(),
            row.text(),
            row.text(),
            row.integer(-longest_time_ns, longest_time_ns),
            unpack<std::vector<Gap>>(row.bytes()),
            row.integer(0, largest_number)};
}

void write_run(Database& database, const RunRow& run) {
    database.run(
        "REPLACE INTO run(rowid, owner, run_id, command, source, start_unix_ns, gaps, revision) "
        "VALUES(1, ?, ?, ?, ?, ?, ?, ?)",
        {spool::owner_mark(run.run_id), exact_text(run.run_id), run.command, run.source, run.start_unix_ns,
         Blob{pack(run.gaps)}, run.revision});
}

}  // namespace lockstep::store
