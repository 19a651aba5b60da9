#pragma once

#include <cstdint>
#include <vector>

#include "analysis/matching/cursor.hpp"
#include "analysis/matching/likeness.hpp"

namespace lockstep {

// Where calls are missing from a record, their order no longer tells which belong together. This makes the columns by
// sequence numbers instead, until all members have come to the same number again.
class NumberMatcher {
public:
    NumberMatcher(const Trace& trace, const Likenesses& likenesses, Cursor& cursor, Lineup& lineup);

    // Makes a column of the cursor's calls, unless the lanes are in line. Returns whether it did.
    bool make_column();
    // How many calls a member has from the walk's position on, before any are missing.
    [[nodiscard]] uint32_t unbroken_calls(const Walk& walk, uint32_t member) const;

private:
    [[nodiscard]] bool notice_losses();
    [[nodiscard]] std::vector<int64_t> numbers_in_last_full_column() const;
    [[nodiscard]] int64_t number_of_next(uint32_t member) const;
    [[nodiscard]] bool is_first_of_its_number(uint32_t member) const;
    void rejoin();
    void doubt_look_alikes(uint32_t member, uint32_t first_position);

    const Trace& trace_;
    const Likenesses& likenesses_;
    Cursor& cursor_;
    Lineup& lineup_;
    std::vector<size_t> next_losses_;  // by member: an index into LaneBounds::losses
    // By member, while the lanes are out of line. Earlier edits have put the members' numbers apart by these.
    std::vector<int64_t> origins_;
};

}  // namespace lockstep
