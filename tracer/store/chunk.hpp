#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <vector>

#include "model/message.hpp"
#include "model/number_set.hpp"
#include "store/database.hpp"
#include "store/digits.hpp"

namespace lockstep::store {

inline constexpr size_t most_calls_in_chunk = most_digit_lines;
// Bounds that leave room for sums and differences.
inline constexpr int64_t longest_time_ns = (int64_t{1} << 62) - 1;
inline constexpr int64_t largest_number = int64_t{1} << 60;
inline constexpr int64_t no_step = -1;

[[nodiscard]] inline int64_t checked_sum(int64_t base, uint64_t value, int64_t most) {
    if (value > static_cast<uint64_t>(most - base)) throw Damage{"a call holds an impossible number"};
    return base + static_cast<int64_t>(value);
}

struct StoredCall {
    int64_t context = 0;
    int64_t seq = 0;  // 0 on no communicator
    int64_t enter_ns = 0;
    int64_t exit_ns = no_time;
    int64_t wait_ns = no_time;
    int64_t parent_distance = 0;    // in calls; 0 for no parent
    int64_t step = no_step;         // how many had ended before it
    int64_t returned_ns = no_time;  // these two as in CallDetail
    int64_t started_ns = no_time;
};

// Consecutive calls of one process, in at most half a page. The legend lists their contexts, each with its least
// sequence number. A call's line names an entry of the legend, and says how far its entry time lies from a steady pace.
struct Chunk {
    enum LegendColumn : uint8_t { legend_context, legend_seq, legend_columns };
    // Exit and wait are 0 where there is none, and else one more than their distance from the entry. If there are both,
    // the wait's is from the exit.
    enum LineColumn : uint8_t { line_entry, line_seq, line_enter, line_exit, line_parent, line_wait, line_columns };
    // A second line for each call, unless all would be 0. The step counts from the least, and times are as the exit.
    enum ExtraColumn : uint8_t { extra_step, extra_returned, extra_started, extra_columns };

    // Of as many calls, from the first, as fit. It is quickest if `expected_count` is a little more than that.
    [[nodiscard]] static Chunk of(int64_t first_call, std::span<const StoredCall> calls, size_t expected_count);
    [[nodiscard]] int64_t end_call() const { return first_call + static_cast<int64_t>(lines.lines()); }
    // Replaces `calls` by those of the range that the chunk holds. Throws Damage.
    void decode(int64_t first, int64_t end, std::vector<StoredCall>& calls) const;

    int64_t first_call = 0;
    int64_t least_context = 0;
    int64_t least_seq = 0;
    int64_t start_ns = 0;
    int64_t pace_ns = 0;
    DigitTable legend;
    DigitTable lines;
    int64_t least_step = no_step;
    std::optional<DigitTable> extras;
};

// One process's rows of the table `chunks`. A sealed chunk never changes; the last calls may be in a tail, which does.
// Reading throws Damage.
class ChunkTable {
public:
    ChunkTable(Database& database, int64_t process) : database_{database}, process_{process} {}

    // `revision` gives the row its place at the table's end.
    void seal(int64_t& revision, const Chunk& chunk);
    void write_tail(const Chunk& chunk);
    // Removes the tail and returns it.
    [[nodiscard]] std::optional<Chunk> take_tail();

    // Visits these calls in order, some at a time, with the number of the first. They must all be there.
    using Visitor = std::function<void(int64_t first_call, std::span<const StoredCall> calls)>;
    void read(const NumberSet& numbers, const Visitor& visit);
    void copy(const NumberSet& numbers, ChunkTable target, int64_t& target_revision);
    // What remains of a chunk that is cut becomes a new one.
    void remove(int64_t& revision, NumberSet::Run numbers);

private:
    // Tails lie together, so that rewriting them leaves no holes among the sealed chunks.
    [[nodiscard]] int64_t tail_id() const { return -1 - process_; }
    void write(int64_t id, const Chunk& chunk);
    [[nodiscard]] Chunk holding(int64_t call);
    void seal(int64_t& revision, int64_t first_call, std::span<const StoredCall> calls);

    Database& database_;
    int64_t process_;
};

}  // namespace lockstep::store
