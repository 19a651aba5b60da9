#include "analysis/matching/by_number.hpp"

#include <algorithm>
#include <limits>

namespace lockstep {
namespace {

// The last segment of a row that starts in or before a column, or null.
const Alignment::Segment* segment_up_to(const std::vector<Alignment::Segment>& row, int64_t column) {
    const auto after = std::ranges::upper_bound(row, column, {}, [](const auto& each) { return int64_t{each.column}; });
    return after == row.begin() ? nullptr : &*std::prev(after);
}

// The last column that is sure and has a call of every member that has any so far; -1 if there is none.
int64_t last_full_column(const Lineup& lineup) {
    int64_t column = int64_t{lineup.walk.column} - 1;
    for (int64_t tried = -1; column >= 0 && column != tried;) {
        tried = column;
        for (const std::vector<Alignment::Segment>& row : lineup.walk.rows) {
            if (row.empty()) continue;
            const Alignment::Segment* const segment = segment_up_to(row, column);
            column = segment ? std::min<int64_t>(column, segment->column + segment->length - 1) : -1;
        }
        while (lineup.unsure.contains(column)) --column;
    }
    return column;
}

}  // namespace

NumberMatcher::NumberMatcher(const Trace& trace, const Likenesses& likenesses, Cursor& cursor, Lineup& lineup)
    : trace_{trace}, likenesses_{likenesses}, cursor_{cursor}, lineup_{lineup}, next_losses_(cursor.members()) {
    lineup.bearings.adrift.resize(cursor.members());
    const Walk& walk = lineup.walk;
    if (!lineup.doubtful.contains(walk.column)) return;
    for (uint32_t member = 0; member < cursor.members(); ++member) {
        if (walk.column == 0 || walk.end_of(member) < walk.column) continue;
        doubt_look_alikes(member, walk.positions[member] - 1);
        break;
    }
}

uint32_t NumberMatcher::unbroken_calls(const Walk& walk, uint32_t member) const {
    const LaneBounds& lane = cursor_.layout.lanes[member];
    const size_t next = next_losses_[member];
    const uint32_t end = next < lane.losses.size() ? lane.losses[next] : lane.length;
    return end - std::min(end, walk.positions[member]);
}

// Returns whether the cursor has a call that can be placed only by its number.
bool NumberMatcher::notice_losses() {
    bool any_adrift = false;
    for (uint32_t member = 0; member < cursor_.members(); ++member) {
        if (!cursor_.calls[member]) continue;
        if (unbroken_calls(lineup_.walk, member) == 0) {
            lineup_.bearings.adrift[member] = true;
            ++next_losses_[member];
        }
        any_adrift |= lineup_.bearings.adrift[member];
    }
    return any_adrift;
}

std::vector<int64_t> NumberMatcher::numbers_in_last_full_column() const {
    std::vector<int64_t> numbers(cursor_.members(), no_seq);
    const int64_t column = cursor_.layout.by_seq ? -1 : last_full_column(lineup_);
    for (uint32_t member = 0; column >= 0 && member < cursor_.members(); ++member) {
        if (const Alignment::Segment* const segment = segment_up_to(lineup_.walk.rows[member], column))
            numbers[member] = cursor_.lane(member).seq_at(segment->position + (column - segment->column));
    }
    // A member with no call yet is taken to have kept up with the one that made most.
    std::ranges::replace(numbers, no_seq, std::ranges::max(numbers));
    return numbers;
}

int64_t NumberMatcher::number_of_next(uint32_t member) const {
    return cursor_.lane(member).seq_at(lineup_.walk.positions[member]) - origins_[member];
}

bool NumberMatcher::is_first_of_its_number(uint32_t member) const {
    if (!cursor_.layout.composites) return true;
    const uint32_t position = lineup_.walk.positions[member];
    if (std::ranges::binary_search(cursor_.layout.lanes[member].losses, position)) return false;
    return position == 0 || cursor_.lane(member).seq_at(position - 1) != cursor_.lane(member).seq_at(position);
}

bool NumberMatcher::make_column() {
    const LaneLayout& layout = cursor_.layout;
    if (!notice_losses() && !layout.by_seq) return false;
    if (origins_.empty()) origins_ = numbers_in_last_full_column();
    int64_t lowest = std::numeric_limits<int64_t>::max();
    for (uint32_t member = 0; member < cursor_.members(); ++member) {
        if (cursor_.calls[member]) lowest = std::min(lowest, number_of_next(member));
    }
    bool in_line = !layout.by_seq, from_adrift = false;
    for (uint32_t member = 0; member < cursor_.members(); ++member) {
        if (!cursor_.calls[member]) continue;
        const bool next = number_of_next(member) == lowest;
        in_line &= next && is_first_of_its_number(member);
        from_adrift |= next && lineup_.bearings.adrift[member];
        if (!next) cursor_.calls[member] = {};
    }
    if (in_line) {
        rejoin();
        return false;
    }
    // One of the missing calls may have been a skip. A log is judged by its numbers, since it has nothing else.
    if (layout.composites || (from_adrift && !layout.imported)) lineup_.unsure.add(lineup_.walk.column);
    lineup_.bearings.interrupted = true;
    cursor_.advance(lineup_.walk);
    return true;
}

void NumberMatcher::rejoin() {
    origins_.clear();
    bool doubted = cursor_.layout.imported;
    for (uint32_t member = 0; member < cursor_.members(); ++member) {
        if (!cursor_.calls[member] || !lineup_.bearings.adrift[member]) continue;
        lineup_.bearings.adrift[member] = false;
        if (doubted || trace_.processes[cursor_.calls[member].process].losses.empty()) continue;
        doubt_look_alikes(member, lineup_.walk.positions[member]);
        doubted = true;
    }
}

// Lanes that are out of step go on agreeing for as long as they repeat one call.
void NumberMatcher::doubt_look_alikes(uint32_t member, uint32_t first_position) {
    const Likeness& first = likenesses_.of(cursor_.call_at(member, first_position));
    uint32_t position = first_position;
    for (; position < cursor_.layout.lanes[member].length; ++position) {
        const Likeness& later = likenesses_.of(cursor_.call_at(member, position));
        if (later.operation != first.operation || later.place != first.place) break;
    }
    const int64_t column = lineup_.walk.column;
    lineup_.doubtful = lineup_.doubtful | NumberSet{column, column + (position - lineup_.walk.positions[member]) + 1};
}

}  // namespace lockstep
