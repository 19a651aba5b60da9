#include "store/data.hpp"

#include <unistd.h>
#include <zstd.h>

#include <algorithm>

#include "model/text.hpp"
#include "store/chunk.hpp"

namespace lockstep::store {

void write_data(Database& database, const spool::DataPiece& piece) {
    database.run("INSERT OR IGNORE INTO data VALUES(?, ?, ?, ?)",
                 {piece.key, piece.offset, piece.total_bytes, Blob{piece.frame}});
}

std::optional<std::vector<std::byte>> read_data(Database& database, Key key) {
    std::vector<std::byte> data;
    std::vector<std::byte> piece;
    for (Rows rows = database.query("SELECT offset, total_bytes, frame FROM data WHERE key = ? ORDER BY offset", {key});
         rows.next();) {
        const auto offset = static_cast<size_t>(rows.integer(0, largest_number));
        const int64_t total = rows.integer(0, largest_number);
        if (total > sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)) {
            throw Error{database.path() + " holds a buffer of " + bytes_text(total) +
                        ", more than this machine's memory"};
        }
        if (offset > data.size()) return std::nullopt;
        piece.resize(std::min<uint64_t>(total, spool::largest_data_piece));
        const std::string_view frame = rows.bytes();
        const size_t size = ZSTD_decompress(piece.data(), piece.size(), frame.data(), frame.size());
        if (ZSTD_isError(size) != 0 || offset + size > static_cast<size_t>(total)) {
            throw Damage{"recorded data cannot be decompressed"};
        }
        // Processes with different size caps cut the same data differently, so pieces may overlap.
        data.resize(std::max(data.size(), offset + size));
        std::copy_n(piece.begin(), size, data.begin() + static_cast<ptrdiff_t>(offset));
        if (std::ssize(data) < total) continue;
        if (spool::data_key({reinterpret_cast<const char*>(data.data()), data.size()}) != key.value) {
            throw Damage{"recorded data does not match its checksum"};
        }
        return data;
    }
    return std::nullopt;
}

}  // namespace lockstep::store
