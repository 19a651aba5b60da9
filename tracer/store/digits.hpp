#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

#include "store/database.hpp"

// Tables of numbers as decimal digits, two to a byte, column after column, each column of one width. That is small and
// quick, any number can be read alone, and plain SQL gets it out with hex() and substr().
namespace lockstep::store {

inline constexpr size_t most_digit_lines = 512;

// The widths of a table's columns, in digits.
class DigitLayout {
public:
    static constexpr size_t most_columns = 7;

    DigitLayout() = default;
    // Wide enough for these largest values. A line has at least one digit, so a table's size bounds its lines.
    [[nodiscard]] static DigitLayout fitting(std::span<const uint64_t> largest);
    // A byte for each column, which says how many digits of a line end with it. Unpacking throws Damage.
    [[nodiscard]] int64_t packed() const;
    [[nodiscard]] static DigitLayout unpacked(int64_t packed, size_t columns);

    [[nodiscard]] size_t start(size_t column) const { return starts_[column]; }
    [[nodiscard]] size_t width(size_t column) const { return starts_[column + 1] - starts_[column]; }
    [[nodiscard]] size_t line_digits() const { return starts_[columns_]; }
    [[nodiscard]] size_t bytes_for(size_t lines) const { return (lines * line_digits() + 1) / 2; }

private:
    size_t columns_ = 0;
    std::array<uint8_t, most_columns + 1> starts_{};
};

class DigitTable {
public:
    DigitTable() = default;
    // Room for this many lines.
    DigitTable(const DigitLayout& layout, size_t lines);
    // From a row's next three columns: the packed layout, the number of lines and the bytes. Throws Damage.
    [[nodiscard]] static DigitTable read(Rows& row, size_t columns);

    // Columns must be written in order. Values past the last line are ignored.
    void write_column(size_t column, std::span<const uint64_t> values);
    void read_column(size_t column, size_t first_line, std::span<uint64_t> values) const;
    [[nodiscard]] uint64_t at(size_t line, size_t column) const;

    [[nodiscard]] const DigitLayout& layout() const { return layout_; }
    [[nodiscard]] size_t lines() const { return lines_; }
    [[nodiscard]] std::string_view bytes() const { return {bytes_.data(), layout_.bytes_for(lines_)}; }
    [[nodiscard]] uint64_t checksum() const;

private:
    DigitLayout layout_;
    size_t lines_ = 0;
    std::string bytes_;  // with a spare machine word at the end, since digits are handled a word at a time
};

// Reads a table in SQL. The texts are expressions for its bytes, packed layout and number of lines, and for one line.
struct DigitSql {
    std::string bytes, layout, lines, line;

    [[nodiscard]] std::string at(size_t column) const;
};

}  // namespace lockstep::store
