#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <string>
#include <string_view>

// Tables of numbers as decimal digits, two to a byte, in lines of one length. That is small and quick, any line can be
// read alone, and plain SQL gets a number out with hex() and substr().
namespace lockstep::store {

// The widths of a table's columns, in digits.
class DigitLayout {
public:
    static constexpr size_t most_columns = 7;

    DigitLayout() = default;
    // Wide enough for these largest values. A line has at least one digit, so a table's size bounds its lines.
    [[nodiscard]] static DigitLayout fitting(std::initializer_list<uint64_t> largest);
    // A byte for each column, which says where it ends. Unpacking throws Damage.
    [[nodiscard]] int64_t packed() const;
    [[nodiscard]] static DigitLayout unpacked(int64_t packed, size_t columns);

    [[nodiscard]] size_t start(size_t column) const { return starts_[column]; }
    [[nodiscard]] size_t width(size_t column) const { return starts_[column + 1] - starts_[column]; }
    [[nodiscard]] size_t stride() const { return starts_[columns_]; }
    [[nodiscard]] size_t bytes_for(size_t lines) const { return (lines * stride() + 1) / 2; }

private:
    size_t columns_ = 0;
    std::array<uint8_t, most_columns + 1> starts_{};
};

class DigitTable {
public:
    DigitTable() = default;
    // Room for this many lines, which `append` fills.
    DigitTable(const DigitLayout& layout, size_t lines);
    // Throws Damage unless the bytes are whole lines.
    DigitTable(const DigitLayout& layout, size_t lines, std::string_view bytes);

    void append(std::initializer_list<uint64_t> line) {
        size_t column = 0;
        for (const uint64_t value : line) {
            if (const size_t width = layout_.width(column++); width > 0) put(value, width);
        }
    }
    [[nodiscard]] uint64_t at(size_t line, size_t column) const {
        const size_t width = layout_.width(column);
        return width == 0 ? 0 : get(line * layout_.stride() + layout_.start(column), width);
    }

    [[nodiscard]] const DigitLayout& layout() const { return layout_; }
    [[nodiscard]] size_t lines() const { return lines_; }
    [[nodiscard]] std::string_view bytes() const { return {bytes_.data(), layout_.bytes_for(lines_)}; }

private:
    // Digits are handled a machine word at a time, so the bytes end in a spare word.
    static constexpr size_t digits_in_word = 15;

    void put(uint64_t value, size_t width);
    [[nodiscard]] uint64_t get(size_t first, size_t width) const {
        if (width > digits_in_word) [[unlikely]] {
            return get_wide(first, width);
        }
        uint64_t word = 0;
        std::memcpy(&word, bytes_.data() + first / 2, sizeof word);
        word = __builtin_bswap64(word) << first % 2 * 4 >> (64 - 4 * width);
        // Neighbouring groups of one, two, four and eight digits are joined.
        word -= (word >> 4 & 0x0f0f0f0f0f0f0f0f) * (0x10 - 10);
        word -= (word >> 8 & 0x00ff00ff00ff00ff) * (0x100 - 100);
        word -= (word >> 16 & 0x0000ffff0000ffff) * (0x10000 - 10'000);
        return word - (word >> 32) * (0x100000000 - 100'000'000);
    }
    [[nodiscard]] uint64_t get_wide(size_t first, size_t width) const;

    DigitLayout layout_;
    size_t lines_ = 0;
    std::string bytes_;
    size_t written_digits_ = 0;
    uint64_t last_digits_ = 0;
};

// Reads a table in SQL. The three texts are expressions for its bytes, its packed layout and the number of a line.
struct DigitSql {
    std::string bytes, layout, line;
    size_t columns = 0;

    [[nodiscard]] std::string at(size_t column) const;
};

}  // namespace lockstep::store
