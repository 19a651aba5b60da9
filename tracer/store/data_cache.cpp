#include "store/data_cache.hpp"

namespace lockstep::store {
namespace {

constexpr int64_t rows_ahead = 512, largest_buffer_ahead = 32 << 10;
constexpr size_t most_bytes = 64 << 20, bytes_per_entry = 96;

std::vector<Key> keys_from(Database& database, Key key) {
    std::vector<Key> keys;
    const std::optional<int64_t> row = database.number("SELECT rowid FROM data WHERE key = ? AND offset = 0", {key});
    if (!row) return keys;
    for (Rows rows = database.query("SELECT key FROM data WHERE rowid BETWEEN ?1 AND ?1 + ?2 AND total_bytes <= ?3",
                                    {*row, rows_ahead, largest_buffer_ahead});
         rows.next();)
        keys.push_back(rows.key());
    return keys;
}

}  // namespace

std::optional<std::vector<std::byte>> DataCache::read(Database& database, Key key) {
    if (const auto known = buffers_.find(key.value); known != buffers_.end()) return known->second;
    if (bytes_ > most_bytes) *this = {};
    const Transaction reading{database, Transaction::Kind::read};
    try {
        for (const Key next : keys_from(database, key)) {
            auto data = buffers_.contains(next.value) ? std::nullopt : read_data(database, next);
            if (!data) continue;
            bytes_ += data->size() + bytes_per_entry;
            buffers_.emplace(next.value, std::move(*data));
        }
    } catch (const Damage&) {
        // It shows again if that buffer is asked for.
    }
    return read_data(database, key);
}

}  // namespace lockstep::store
