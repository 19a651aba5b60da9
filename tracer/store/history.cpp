#include "store/history.hpp"

#include <algorithm>

namespace lockstep::store {

void note_uses(Database& database, int64_t process, spool::Position segment, const std::vector<Key>& keys) {
    if (!keys.empty()) database.run("INSERT INTO uses VALUES(?, ?, ?)", {process, segment, Blob{pack(keys)}});
}

void drop_history(Database& database, ProcessRow& process, const SegmentMark& first_kept) {
    database.run("DELETE FROM chunks WHERE process = ? AND first_call < ?", {process.id, first_kept.first_call});
    database.run("DELETE FROM details WHERE process = ? AND call < ?", {process.id, first_kept.first_call});
    database.run("DELETE FROM steps WHERE process = ? AND number < ?", {process.id, first_kept.position});
    database.run("DELETE FROM contexts WHERE process = ? AND number < ?", {process.id, first_kept.first_context});
    database.run("DELETE FROM uses WHERE process = ? AND segment < ?", {process.id, first_kept.position});
    process.first_call = first_kept.first_call;
}

void collect_garbage(Database& database) {
    std::vector<uint64_t> used;
    const auto compact = [&] {
        std::ranges::sort(used);
        used.erase(std::unique(used.begin(), used.end()), used.end());
    };
    size_t distinct = 1 << 16;
    for (Rows rows = database.query("SELECT keys FROM uses"); rows.next();) {
        for (const Key key : unpack<std::vector<Key>>(rows.bytes())) used.push_back(key.value);
        if (used.size() < 2 * distinct) continue;
        compact();
        distinct = std::max(distinct, used.size());
    }
    compact();

    // `select` gives a key and what the removals know its rows by.
    const auto sweep = [&](const char* select, std::initializer_list<const char*> removals) {
        std::vector<int64_t> unused;
        for (Rows rows = database.query(select); rows.next();) {
            if (!std::ranges::binary_search(used, rows.key().value)) unused.push_back(rows.integer());
        }
        for (const char* remove : removals) {
            for (const int64_t id : unused) database.run(remove, {id});
        }
    };
    sweep("SELECT key, key FROM fingerprints", {"DELETE FROM fingerprints WHERE key = ?"});
    sweep("SELECT key, key FROM parts", {"DELETE FROM parts WHERE key = ?"});
    sweep("SELECT key, key FROM places", {"DELETE FROM places WHERE key = ?"});
    sweep("SELECT DISTINCT key, key FROM data", {"DELETE FROM data WHERE key = ?"});
    // The last one stays, so that its id is not given out again.
    sweep("SELECT identity, id FROM communicators WHERE id < (SELECT max(id) FROM communicators)",
          {"DELETE FROM members WHERE comm = ?", "DELETE FROM communicators WHERE id = ?"});
}

}  // namespace lockstep::store
