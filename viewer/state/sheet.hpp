#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "viewer/state/filter.hpp"
#include "viewer/state/run.hpp"

namespace lockstep::viewer {

struct Landmarks;

struct Cell {
    uint32_t column = 0;
    CallIndex call = 0;
};

// One process's line on the sheet.
struct Row {
    bool shown = false;
    std::span<const Cell> cells;  // by column
    std::vector<Mark> marks;      // by column
    uint64_t behaviour = 0;       // equal for processes that may share a lane

    [[nodiscard]] const Cell* cell_at(uint32_t column) const;
    [[nodiscard]] const Mark* mark_at(uint32_t column) const;
    // no_id if the call is not on the sheet.
    [[nodiscard]] uint32_t column_of(CallIndex call) const;
    // That of the first call from this one on that is on the sheet, or no_id.
    [[nodiscard]] uint32_t column_from(CallIndex call) const;
};

// A column of the sheet. It holds one column of a communicator's Alignment, or one each of several disjoint ones.
struct Column {
    CallRef call;         // a typical one
    int32_t finding = 0;  // the first with a mark here
    uint16_t comms = 0;   // how many communicators have a collective in it, up to 65,535
    bool varies = false;  // unmarked calls differ in their arguments, as the rules often allow
};

// The calls that pass a filter, laid out in columns from left to right. All calls of one collective share a column.
struct Sheet {
    Sheet(const Run& run, const Filter& chosen);
    Sheet(const Sheet&) = delete;
    Sheet& operator=(const Sheet&) = delete;

    Filter filter;
    Sieve sieve;
    std::vector<Row> rows;  // by ProcessId
    std::vector<Column> columns;
    std::vector<uint32_t> marked_columns;           // ascending
    std::vector<std::vector<Cell>> distinct_cells;  // what the rows point into
    std::shared_ptr<const Landmarks> landmarks;
};

}  // namespace lockstep::viewer
