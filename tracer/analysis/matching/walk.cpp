#include "analysis/matching/walk.hpp"

#include <algorithm>

namespace lockstep {
namespace {

void append(std::vector<Alignment::Segment>& row, Alignment::Segment next) {
    if (next.length == 0) return;
    if (!row.empty() && row.back().column + row.back().length == next.column) {
        row.back().length += next.length;
    } else {
        row.push_back(next);
    }
}

}  // namespace

void Walk::place(uint32_t member, uint32_t calls) {
    append(rows[member], {column, positions[member], calls});
    positions[member] += calls;
}

uint32_t Walk::end_of(uint32_t member) const {
    return rows[member].empty() ? 0 : rows[member].back().column + rows[member].back().length;
}

Walk Walk::branch() const {
    Walk other{rows.size()};
    other.column = column;
    other.positions = positions;
    return other;
}

void Walk::rewind(uint32_t to_column) {
    column = to_column;
    for (uint32_t member = 0; member < rows.size(); ++member) {
        for (std::vector<Alignment::Segment>& row = rows[member]; end_of(member) > column;) {
            const uint32_t undone = std::min(end_of(member) - column, row.back().length);
            positions[member] -= undone;
            row.back().length -= undone;
            if (row.back().length == 0) row.pop_back();
        }
    }
    while (!edits.empty() && edits.back().column >= column) edits.pop_back();
}

void Walk::follow(const Walk& branch, uint32_t from_column) {
    rewind(from_column);
    for (uint32_t member = 0; member < rows.size(); ++member) {
        for (const Alignment::Segment& segment : branch.rows[member]) append(rows[member], segment);
    }
    edits.insert(edits.end(), branch.edits.begin(), branch.edits.end());
    positions = branch.positions;
    column = branch.column;
}

void Lineup::keep_only(const NumberSet& kept) {
    const auto moved = [&](int64_t column) {
        return column == no_id ? no_id : static_cast<uint32_t>(kept.count_below(column));
    };
    Walk shorter{walk.rows.size()};
    for (uint32_t member = 0; member < walk.rows.size(); ++member) {
        for (const Alignment::Segment& segment : walk.rows[member]) {
            shorter.column = moved(segment.column);
            shorter.place(member, moved(segment.column + segment.length) - shorter.column);
        }
    }
    for (const Edit& edit : walk.edits) {
        if (kept.contains(edit.column))
            shorter.edits.push_back({moved(edit.column), edit.length, moved(edit.parted_at)});
    }
    shorter.column = moved(walk.column);
    walk = std::move(shorter);
    bearings.parted_at = moved(bearings.parted_at);
    for (NumberSet* columns : {&unsure, &doubtful}) {
        NumberSet left;
        for (const auto [first, end] : columns->runs()) left.add(moved(first), moved(end));
        *columns = std::move(left);
    }
}

}  // namespace lockstep
