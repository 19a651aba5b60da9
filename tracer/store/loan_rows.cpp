#include "store/loan_rows.hpp"

#include "store/message_table.hpp"
#include "store/rows.hpp"

namespace lockstep::store {
namespace {

// By LoanRow.
constexpr const char* inserts[] = {
    "REPLACE INTO processes VALUES(?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)",
    "INSERT OR IGNORE INTO communicators VALUES(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
    "INSERT INTO members VALUES(?, ?, ?, ?, ?, ?)",
    "INSERT INTO contexts VALUES(?, ?, ?, ?, ?, ?, ?, ?, ?)",
    "INSERT INTO variants VALUES(nullif(?1, ?1), ?, ?, ?, ?, ?, ?, ?)",
    "INSERT INTO chunks VALUES(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
    "REPLACE INTO events VALUES(?, ?, ?, ?, ?, ?)",
    "INSERT INTO open_calls VALUES(?, ?, ?)",
    "REPLACE INTO message_logs VALUES(?, ?, ?, ?, ?)",
    insert_message_chunk,
    "REPLACE INTO limits VALUES(?, ?, ?, ?, ?)",
    "INSERT INTO uses VALUES(?, ?, ?)",
    "INSERT INTO snapshots VALUES(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
    "INSERT OR IGNORE INTO stack_frames VALUES(?, ?, ?, ?, ?)",
    "INSERT OR IGNORE INTO fingerprints VALUES(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
    "INSERT OR IGNORE INTO parts VALUES(?, ?)",
    "INSERT OR IGNORE INTO places VALUES(?, ?, ?, ?, ?)",
    "INSERT OR IGNORE INTO data VALUES(?, ?, ?, ?)",
};
static_assert(std::size(inserts) == static_cast<size_t>(LoanRow::task));

}  // namespace

void put(RowSender& rows, LoanRow kind, Parameters values) { rows.put(static_cast<uint8_t>(kind), values); }

void put_rows(RowSender& rows, LoanRow table, Database& database, const char* select, Parameters parameters) {
    for (Rows found = database.query(select, parameters); found.next();)
        rows.put(static_cast<uint8_t>(table), found.rest());
}

void put_content(RowSender& rows, Database& database, Key key) {
    put_rows(rows, LoanRow::fingerprints, database, "SELECT * FROM fingerprints WHERE key = ?", {key});
    put_rows(rows, LoanRow::parts, database, "SELECT * FROM parts WHERE key = ?", {key});
    put_rows(rows, LoanRow::places, database, "SELECT * FROM places WHERE key = ?", {key});
}

std::vector<Key> newly_used_keys(Database& database, int64_t process, std::unordered_set<uint64_t>& known) {
    std::vector<Key> keys;
    for (Rows rows = database.query("SELECT keys FROM uses WHERE process = ?", {process}); rows.next();) {
        for (const Key key : unpack<std::vector<Key>>(rows.bytes())) {
            if (known.insert(key.value).second) keys.push_back(key);
        }
    }
    return keys;
}

void insert_row(Database& database, LoanRow table, std::span<const Parameter> values) {
    if (table >= LoanRow::task) throw Error{"a worker's message is out of order; do all hosts have the same Lockstep?"};
    static_cast<void>(database.query_with(inserts[static_cast<size_t>(table)], values).next());
}

}  // namespace lockstep::store
