#include "store/schema.hpp"

#include "spool/location.hpp"
#include "store/chunk.hpp"
#include "store/rows.hpp"
#include "store/version_1.hpp"
#include "store/views.hpp"

namespace lockstep::store {
namespace {

// docs/trace-format.md describes the tables. `run` must come first: see spool::owner_mark.
constexpr const char* tables_since_version_1[] = {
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

    "CREATE TABLE contexts(process INT, number INT, comm INT, member INT, fingerprint INT, place INT, label TEXT, "
    "thread INT, nesting INT, PRIMARY KEY(process, number)) WITHOUT ROWID",

    "CREATE TABLE counting(n INTEGER PRIMARY KEY)",

    "CREATE TABLE data(key INT, offset INT, total_bytes INT, frame BLOB)",
    "CREATE UNIQUE INDEX data_by_key ON data(key, offset)",
    "CREATE TABLE uses(process INT, segment INT, keys BLOB)",
    "CREATE TABLE saved_findings(id INTEGER PRIMARY KEY, kind TEXT, severity TEXT, comm_id INT, seq INT, op TEXT, "
    "suspects TEXT, message TEXT)",
};

constexpr const char* tables_since_version_2[] = {
    "CREATE TABLE chunks(id INTEGER PRIMARY KEY, process INT, first_call INT, calls INT, least_context INT, "
    "least_seq INT, start_ns INT, pace_ns INT, entries INT, legend_layout INT, line_layout INT, checksum INT, "
    "legend BLOB, lines BLOB)",
    "CREATE UNIQUE INDEX chunks_by_first_call ON chunks(process, first_call)",
    "CREATE TABLE events(process INT, kind INT, call INT, ordinal INT, shown INT, body BLOB, "
    "PRIMARY KEY(process, kind, call, ordinal)) WITHOUT ROWID",
    "CREATE TABLE open_calls(process INT, entry INT, call INT, PRIMARY KEY(process, entry)) WITHOUT ROWID",

    // Keys are hashes, so rows in their order would be scattered over all pages. Only the small indexes are.
    "CREATE TABLE fingerprints(key INT, op TEXT, shape TEXT, dtype TEXT, device TEXT, count INT, bytes INT, "
    "recv_shape TEXT, recv_dtype TEXT, recv_device TEXT, recv_count INT, root INT, reduce_op TEXT, in_place INT, "
    "memory TEXT, body BLOB)",
    "CREATE UNIQUE INDEX fingerprints_by_key ON fingerprints(key)",
    "CREATE TABLE parts(key INT, body BLOB)",
    "CREATE UNIQUE INDEX parts_by_key ON parts(key)",
    "CREATE TABLE variants(id INTEGER PRIMARY KEY, process INT, first_context INT, layout INT, contexts INT, "
    "numbers BLOB, checksum INT, vectors BLOB)",
    "CREATE UNIQUE INDEX variants_by_first_context ON variants(process, first_context)",

    "CREATE TABLE limits(process INTEGER PRIMARY KEY, position INT, call INT, context INT, due INT)",
    "CREATE TABLE kept(process INT, first_call INT, end_call INT, PRIMARY KEY(process, first_call)) WITHOUT ROWID",
    "CREATE INDEX uses_by_segment ON uses(process, segment)",

    "CREATE TABLE checker(version INT, state BLOB)",
    "CREATE TABLE pages(id INTEGER PRIMARY KEY, body BLOB)",
};

constexpr const char* tables_before_version_3[] = {
    "CREATE TABLE places(key INTEGER PRIMARY KEY, site TEXT, function TEXT, body BLOB)",
};

constexpr const char* tables_since_version_3[] = {
    "CREATE TABLE places(key INTEGER PRIMARY KEY, site TEXT, function TEXT, path TEXT, body BLOB)",
    "CREATE TABLE stack_frames(key INTEGER PRIMARY KEY, site TEXT, path TEXT, lines TEXT, body BLOB)",
    "CREATE TABLE snapshots(process INT, position INT, time_ns INT, thread INT, stack INT, name TEXT, activity TEXT, "
    "samples INT, ran INT, cause TEXT, what TEXT, text TEXT, unwinding INT, PRIMARY KEY(process, position)) "
    "WITHOUT ROWID",
};

constexpr const char* tables_since_version_5[] = {
    "CREATE TABLE message_logs(process INT, series INT, keeps_all INT, freshness INT, numbers BLOB, "
    "PRIMARY KEY(process, series)) WITHOUT ROWID",
    "CREATE TABLE message_chunks(process INT, series INT, first INT, unit_ns INT, pace INT, least_context INT, "
    "least_wait_context INT, least_status INT, least_peer INT, least_tag INT, least_messages INT, least_calls INT, "
    "least_entry INT, least_count INT, least_unfilled INT, least_next_call INT, least_enter INT, least_exit INT, "
    "least_wait INT, checksum INT, legend_layout INT, entries INT, legend BLOB, line_layout INT, messages INT, "
    "lines BLOB, anchors BLOB)",
    "CREATE UNIQUE INDEX message_chunks_by_first ON message_chunks(process, series, first)",
};

struct AddedColumn {
    std::string_view table, column;
};
constexpr AddedColumn columns_since_version_4[] = {{"communicators", "description TEXT"},
                                                   {"fingerprints", "module TEXT"},
                                                   {"chunks", "least_step INT DEFAULT -1"},
                                                   {"chunks", "extra_layout INT"},
                                                   {"chunks", "extras BLOB"}};

void add_columns_of_version_4(Database& database) {
    for (const auto& [table, column] : columns_since_version_4)
        database.run_script("ALTER TABLE " + std::string{table} + " ADD COLUMN " + std::string{column});
}

// A table's statement, as SQLite keeps it in a trace of this version.
std::string statement_in(int64_t version, std::string statement) {
    for (const auto& [table, column] : columns_since_version_4) {
        if (version >= 4 && statement.starts_with("CREATE TABLE " + std::string{table} + "("))
            statement.insert(statement.size() - 1, ", " + std::string{column});
    }
    return statement;
}

void create_tables(Database& database, std::span<const char* const> tables) {
    for (const char* table : tables) database.run_script(table);
}

void convert_version_2(Database& database) {
    database.run_script("CREATE TABLE old_places AS SELECT key, body FROM places; DROP TABLE places");
    create_tables(database, tables_since_version_3);
    for (Rows rows = database.query("SELECT * FROM old_places"); rows.next();) {
        const Key key = rows.key();
        write_call_site(database, key, unpack<ResolvedCallSite>(rows.bytes()));
    }
    database.run_script("DROP TABLE old_places");
}

// What a new trace and a migrated one both get last.
void create_views(Database& database) {
    database.run_script(views_sql() + "PRAGMA user_version = " + std::to_string(trace_version));
    for (size_t line = 0; line < most_digit_lines; ++line) {
        database.run("INSERT OR IGNORE INTO counting VALUES(?)", {line});
    }
}

int64_t version_of(Database& database) { return database.number("PRAGMA user_version").value_or(0); }

}  // namespace

bool is_blank(Database& database) {
    return database.number("PRAGMA application_id") == 0 && !database.number("SELECT 1 FROM sqlite_schema");
}

void create_schema(Database& database, const RunRow& run) {
    database.run_script("PRAGMA application_id = " + std::to_string(spool::trace_application_id));
    create_tables(database, tables_since_version_1);
    create_tables(database, tables_since_version_2);
    create_tables(database, tables_since_version_3);
    add_columns_of_version_4(database);
    create_tables(database, tables_since_version_5);
    create_views(database);
    write_run(database, run);
}

void check_schema(Database& database) {
    if (database.number("PRAGMA application_id") != spool::trace_application_id) {
        throw Error{database.path() + " is not a Lockstep trace: it is another program's database"};
    }
    const int64_t version = version_of(database);
    if (version > trace_version) {
        throw Error{database.path() + " has format version " + std::to_string(version) +
                    ", which is newer than this Lockstep reads (" + std::to_string(trace_version) +
                    "); upgrade Lockstep"};
    }
    if (version < 1) throw damaged(database.path(), "its format version is " + std::to_string(version));
    require_tables(database, tables_since_version_1);
    if (version >= 2) require_tables(database, tables_since_version_2);
    if (version < 3) require_tables(database, tables_before_version_3);
    if (version >= 3) require_tables(database, tables_since_version_3);
    if (version >= 5) require_tables(database, tables_since_version_5);
}

bool is_outdated(Database& database) { return version_of(database) < trace_version; }

void migrate(Database& database) {
    if (!is_outdated(database)) return;
    for (const char* view : {"calls", "comms", "findings", "stacks", "messages"})
        database.run_script(std::string{"DROP VIEW IF EXISTS "} + view);
    // The tables get today's form first, since the old rows are converted by today's code.
    if (version_of(database) < 2) {
        set_version_1_aside(database);
        create_tables(database, tables_since_version_2);
    }
    if (version_of(database) < 4) add_columns_of_version_4(database);
    if (version_of(database) < 5) create_tables(database, tables_since_version_5);
    if (version_of(database) < 2) convert_version_1(database);
    if (version_of(database) < 3) convert_version_2(database);
    create_views(database);
}

void require_tables(Database& database, std::span<const char* const> tables) {
    const int64_t version = version_of(database);
    for (const std::string_view table : tables) {
        if (!database.number("SELECT 1 FROM sqlite_schema WHERE sql = ?",
                             {statement_in(version, std::string{table})})) {
            const std::string_view name = table.substr(0, table.find('('));
            throw damaged(database.path(), "'" + std::string{name.substr(sizeof "CREATE")} + "' is missing or changed");
        }
    }
}

int64_t file_bytes(Database& database) {
    return database.number("PRAGMA page_count").value_or(0) * database.number("PRAGMA page_size").value_or(0);
}

void check_pages(Database& database) {
    constexpr int64_t most_bytes_to_check = 8 << 20;
    if (file_bytes(database) > most_bytes_to_check) return;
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
