#pragma once

#include <cstdint>
#include <vector>

#include "analysis/alignment.hpp"
#include "model/number_set.hpp"

namespace lockstep {

// Columns of calls that some members made and the others passed over.
struct Edit {
    uint32_t column = 0;
    uint32_t length = 0;
    // Among look-alike calls, a skip may show only after the aligner has gone too far to shift the lanes there. This
    // is then the column from which the members called from different lines.
    uint32_t parted_at = no_id;
};

// A communicator's columns, as far as the aligner has come.
struct Walk {
    uint32_t column = 0;
    std::vector<uint32_t> positions;  // by member: how many of its calls have a column
    std::vector<std::vector<Alignment::Segment>> rows;
    std::vector<Edit> edits;

    explicit Walk(size_t members = 0) : positions(members), rows(members) {}

    // Gives a member's next calls the columns from `column` on.
    void place(uint32_t member, uint32_t calls);
    // The column after the member's last call.
    [[nodiscard]] uint32_t end_of(uint32_t member) const;
    // A walk that starts where this one stands, for trying an explanation out.
    [[nodiscard]] Walk branch() const;
    void rewind(uint32_t to_column);
    // Replaces this walk's columns with the branch's, from the column where that started.
    void follow(const Walk& branch, uint32_t from_column);
};

// What the aligner must know to go on from a column, besides the walk.
struct Bearings {
    std::vector<bool> adrift;    // by member: it lost calls, so its later ones are placed by their numbers
    uint32_t parted_at = no_id;  // as in Edit, for an edit that may come
    bool interrupted = false;    // some calls have been placed by their numbers
};

// All that lining up a communicator has decided.
struct Lineup {
    Walk walk;
    Bearings bearings;
    NumberSet unsure;    // columns whose calls may not belong together
    NumberSet doubtful;  // columns after lost calls, up to the first that would show a skip among those
    // The calls are columns that were lined up before, with others left out. So a jump in their numbers is no loss.
    bool whole_columns = false;

    // Leaves out all columns but these. `kept` must hold all columns of an edit or none, and each `parted_at`.
    void keep_only(const NumberSet& kept);
};

}  // namespace lockstep
