#pragma once

#include <cstdint>
#include <vector>

#include "model/ids.hpp"
#include "model/number_set.hpp"
#include "store/rows.hpp"

// Which calls a trace holds, and keeping it within its size cap. History falls due as it goes in the spool, a segment
// at a time, and is dropped in a step of its own. Call these inside a transaction. They throw Damage.
namespace lockstep::store {

// For each process, the numbers of the calls that are in the file.
[[nodiscard]] CallSet stored_calls(Database& database);
// For each process, how many calls have been folded: the number that its next one will get.
[[nodiscard]] std::vector<CallNumber> call_ends(Database& database);

// Whether the fold has marked history that drop_history has not dealt with yet.
[[nodiscard]] bool history_is_due(Database& database);
// For each process, the number below which drop_history deletes the calls that it is not told to keep.
[[nodiscard]] std::vector<CallNumber> history_limits(Database& database);
// Deletes the calls that are due or were kept before, other than those in `keep`, and all that only they need.
// Recorded data is large, so it stays only for the calls in `with_data`.
// The messages of that time go too, other than those in `keep_messages`.
void drop_history(Database& database, const CallSet& keep, const CallSet& with_data,
                  const MessageSet& keep_messages = {});

// Where one of a spool's segments begins in the trace.
struct SegmentMark {
    spool::Position position = 0;
    int64_t first_call = 0;
    int64_t first_context = 0;
    uint64_t bytes = 0;  // an estimate of what it takes in the trace
};

// Generous guesses at what things take in a trace, for keeping it within the size cap.
inline constexpr uint64_t bytes_per_call = 12;
inline constexpr uint64_t bytes_per_message = 20;
inline constexpr uint64_t bytes_per_event = 32;
inline constexpr uint64_t bytes_per_context = 64;
inline constexpr uint64_t bytes_per_keyed_row = 144;
inline constexpr uint64_t page_bytes = 4096;
// A page holds whole rows, and of a longer row only the start.
[[nodiscard]] inline uint64_t bytes_for_body(uint64_t size) {
    const uint64_t rows_per_page = page_bytes / (size + bytes_per_event);
    return rows_per_page > 4 ? size + size / 4 : rows_per_page > 0 ? page_bytes / rows_per_page : size + page_bytes / 2;
}
// Events lie in an index, where a row of more than a quarter of a page goes on in pages of its own.
[[nodiscard]] inline uint64_t bytes_for_event(uint64_t size) {
    return bytes_per_event + (size + bytes_per_event < 1000 ? bytes_for_body(size) : size + page_bytes);
}

// Notes that a segment refers to these fingerprints, parts, places, data and communicator identities.
void note_uses(Database& database, int64_t process, spool::Position segment, const std::vector<Key>& keys);
// Notes that the process's history before a segment is due to go.
void note_due(Database& database, int64_t process, const SegmentMark& first_staying);

}  // namespace lockstep::store
