#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "formats/readers/dump.hpp"

namespace lockstep::formats {

// The table that fr_trace -j prints: a column of entries for each rank.
class AnalyserTable {
public:
    // Returns whether the line held anything of this format.
    bool read_line(std::string_view line);
    void end_file() { columns_.clear(); }

    [[nodiscard]] bool empty() const { return cells_.empty(); }
    [[nodiscard]] LoggedRun match() const;

private:
    bool read_header(std::string_view line);

    struct Column {
        size_t start = 0;
        int32_t rank = 0;
    };
    std::vector<Column> columns_;
    std::map<int32_t, std::vector<std::string>> cells_;
    bool misaligned_ = false;
};

}  // namespace lockstep::formats
