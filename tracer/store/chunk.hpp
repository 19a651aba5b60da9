#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "store/database.hpp"

// Calls are stored in chunks, a quarter of a page each. A chunk is a table of decimal digits with a line of one length
// per call: context, sequence number and entry time, each less the chunk's least; duration; distance to the parent;
// and the start of the completing Wait. That is small, quick to write, and can still be read in plain SQL.
namespace lockstep::store {

inline constexpr size_t most_calls_in_chunk = 256;
// Bounds that leave room for sums and differences.
inline constexpr int64_t longest_time_ns = (int64_t{1} << 62) - 1;
inline constexpr int64_t largest_number = int64_t{1} << 60;

struct StoredCall {
    int64_t context = 0;
    int64_t seq = 0;  // negative where there is none
    int64_t enter_ns = 0;
    std::optional<int64_t> exit_ns;
    std::optional<int64_t> wait_ns;
    int64_t parent_distance = 0;  // in calls; 0 for no parent
};

struct Chunk {
    int64_t process = 0;
    int64_t first_call = 0;
    std::vector<StoredCall> calls;

    [[nodiscard]] int64_t end_call() const { return first_call + static_cast<int64_t>(calls.size()); }
};

// How many of these calls, from the first, make a chunk.
[[nodiscard]] size_t calls_for_one_chunk(std::span<const StoredCall> calls);
// Replaces the chunk that starts at the same call.
void write_chunk(Database& database, int64_t revision, int64_t process, int64_t first_call,
                 std::span<const StoredCall> calls);

#define LOCKSTEP_SELECT_CHUNKS                                                                               \
    "SELECT process, first_call, calls, least_context, least_seq, least_ns, seq_at, enter_at, duration_at, " \
    "parent_at, "                                                                                            \
    "wait_at, stride, checksum, digits FROM chunks "
// Reads a row of LOCKSTEP_SELECT_CHUNKS. Throws Damage.
void read_chunk(Rows& row, Chunk& chunk);

}  // namespace lockstep::store
