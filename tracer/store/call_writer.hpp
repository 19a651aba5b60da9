#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "store/chunk.hpp"

namespace lockstep::store {

// Adds calls to one process's chunks and changes calls that are there already.
class CallWriter {
public:
    // The last chunk grows if it starts at `growing_from` or later.
    CallWriter(Database& database, int64_t& revision, int64_t process, int64_t end_call, int64_t growing_from)
        : database_{database}, revision_{revision}, tail_{process, end_call}, may_reopen_{end_call > growing_from} {}

    [[nodiscard]] int64_t end_call() const { return tail_.end_call(); }
    void append(const StoredCall& call);
    // The reference lasts until the next use of this writer. The call's chunk will be written again.
    [[nodiscard]] StoredCall& change(int64_t call);
    // Writes everything. The next call starts a new chunk.
    void flush();

private:
    Chunk& load(int64_t call);
    void write_tail(size_t calls_to_keep);
    void write_changed();

    Database& database_;
    int64_t& revision_;
    Chunk tail_;  // not written yet, and of any length
    bool may_reopen_;
    std::map<int64_t, Chunk> changed_;  // by their first calls
};

}  // namespace lockstep::store
