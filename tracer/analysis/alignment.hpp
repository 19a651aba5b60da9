#pragma once

#include <cstdint>
#include <vector>

#include "model/trace.hpp"

namespace lockstep {

// One communicator's calls lined up as a diff would: a column holds calls that belong together. A skipped call leaves
// a hole in its rank's row, and an extra call has a column of its own. Parts of composites have no column.
class Alignment {
public:
    // A stretch of a member's lane that fills adjacent columns.
    struct Segment {
        uint32_t column = 0;
        uint32_t position = 0;
        uint32_t length = 0;
    };

    Alignment() = default;
    Alignment(CommId comm, uint32_t columns, std::vector<std::vector<Segment>> rows)
        : comm_{comm}, columns_{columns}, rows_{std::move(rows)} {}

    [[nodiscard]] uint32_t columns() const { return columns_; }
    // One member's segments, by ascending column.
    [[nodiscard]] const std::vector<Segment>& row(uint32_t member) const { return rows_[member]; }
    // False at a hole.
    [[nodiscard]] CallRef call_at(const Trace& trace, uint32_t member, uint32_t column) const;
    // Every member's call in a column.
    [[nodiscard]] std::vector<CallRef> calls_at(const Trace& trace, uint32_t column) const;
    // The member's first call in or after a column; false if there is none.
    [[nodiscard]] CallRef call_from(const Trace& trace, uint32_t member, uint32_t column) const;
    // The column of a call on this communicator, or no_id.
    [[nodiscard]] uint32_t column_of(const Trace& trace, CallRef call) const;
    // The sequence number that most calls in the column have.
    [[nodiscard]] int64_t seq_of(const Trace& trace, uint32_t column) const;

private:
    CommId comm_ = no_id;
    uint32_t columns_ = 0;
    std::vector<std::vector<Segment>> rows_;
};

// Goes through an Alignment column by column, at a constant cost per call.
class ColumnReader {
public:
    ColumnReader(const Comm& comm, const Alignment& alignment) : ColumnReader{comm, alignment, {0, no_id}} {}
    ColumnReader(const Comm& comm, const Alignment& alignment, NumberSet columns);

    // Moves to the next column, or the first. False past the last.
    bool next();
    [[nodiscard]] uint32_t column() const { return column_; }
    // By member; false at a hole.
    [[nodiscard]] const std::vector<CallRef>& calls() const { return calls_; }

private:
    const Comm& comm_;
    const Alignment& alignment_;
    NumberSet columns_;
    size_t run_ = 0;
    uint32_t column_ = no_id;
    std::vector<uint32_t> segments_;
    std::vector<CallRef> calls_;
};

}  // namespace lockstep
