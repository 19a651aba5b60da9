#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "analysis/matching/lanes.hpp"
#include "analysis/matching/walk.hpp"

namespace lockstep {

// The calls that a walk has come to, one for each member, and from which it makes the next column.
class Cursor {
public:
    Cursor(const Comm& communicator, const LaneLayout& lane_layout)
        : comm{communicator}, layout{lane_layout}, calls(communicator.members.size()) {}

    [[nodiscard]] uint32_t members() const { return static_cast<uint32_t>(calls.size()); }
    [[nodiscard]] const Lane& lane(uint32_t member) const { return comm.members[member].calls; }
    [[nodiscard]] CallRef call_at(uint32_t member, uint32_t position) const {
        return {comm.members[member].process, lane(member).calls()[position]};
    }
    [[nodiscard]] uint32_t calls_left(const Walk& walk, uint32_t member) const {
        return layout.lanes[member].length - walk.positions[member];
    }

    // Takes each member's next call, and returns whether any has one.
    bool read(const Walk& walk) {
        bool any_left = false;
        for (uint32_t member = 0; member < members(); ++member) {
            const bool left = calls_left(walk, member) > 0;
            calls[member] = left ? call_at(member, walk.positions[member]) : CallRef{};
            any_left |= left;
        }
        return any_left;
    }

    // Makes columns of the next calls of the members that have one in `calls`.
    void advance(Walk& walk, uint32_t columns = 1) const {
        for (uint32_t member = 0; member < members(); ++member) {
            if (calls[member]) walk.place(member, columns == 1 ? 1 : std::min(columns, calls_left(walk, member)));
        }
        walk.column += columns;
    }

    const Comm& comm;
    const LaneLayout& layout;
    std::vector<CallRef> calls;  // false for a member that stays out of the column
};

}  // namespace lockstep
