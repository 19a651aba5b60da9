#include "store/digits.hpp"

#include <cstring>

#include "model/hash.hpp"

namespace lockstep::store {
namespace {

constexpr size_t widest_column = 19;
// A word has room for these even if the first shares its byte with an earlier digit.
constexpr size_t digits_in_word = 15;
constexpr uint64_t eight_digits = 100'000'000;

constexpr auto packed_four_digits = [] {
    std::array<uint16_t, 10'000> table{};
    for (size_t number = 1; number < table.size(); ++number) table[number] = table[number / 10] << 4 | number % 10;
    return table;
}();

uint64_t packed_eight_digits(uint32_t number) {
    return uint64_t{packed_four_digits[number / 10'000]} << 16 | packed_four_digits[number % 10'000];
}

size_t digits_of(uint64_t number) {
    size_t digits = 0;
    for (uint64_t power = 1; digits < widest_column && number >= power; power *= 10) ++digits;
    return digits;
}

// Writes from a digit on, and overwrites what follows.
class DigitWriter {
public:
    DigitWriter(char* bytes, size_t first) : bytes_{bytes}, next_{first}, last_{(bytes[first / 2] & 0xffU) >> 4} {}

    // `digits` has four bits for each.
    void put(uint64_t digits, size_t width) {
        // A half-filled byte is written again.
        last_ = last_ << 4 * width | digits;
        const uint64_t word = __builtin_bswap64(last_ << (64 - 4 * (next_ % 2 + width)));
        std::memcpy(bytes_ + next_ / 2, &word, sizeof word);
        next_ += width;
    }

private:
    char* bytes_;
    size_t next_;
    uint64_t last_;
};

uint64_t digits_at(const char* bytes, size_t first, size_t width) {
    uint64_t word = 0;
    std::memcpy(&word, bytes + first / 2, sizeof word);
    return __builtin_bswap64(word) << first % 2 * 4 >> (64 - 4 * width);
}

// Joins neighbouring groups of one and two digits.
uint64_t number_of_four(uint64_t digits) {
    digits -= (digits >> 4 & 0x0f0f0f0f0f0f0f0f) * (0x10 - 10);
    return digits - (digits >> 8 & 0x00ff00ff00ff00ff) * (0x100 - 100);
}

// And then those of four and eight.
uint64_t number_of(uint64_t digits) {
    digits = number_of_four(digits);
    digits -= (digits >> 16 & 0x0000ffff0000ffff) * (0x10000 - 10'000);
    return digits - (digits >> 32) * (0x100000000 - eight_digits);
}

}  // namespace

DigitLayout DigitLayout::fitting(std::span<const uint64_t> largest) {
    DigitLayout layout;
    for (const uint64_t value : largest) {
        const size_t end = layout.line_digits() + digits_of(value);
        layout.starts_.at(++layout.columns_) = end;
    }
    if (layout.line_digits() == 0) layout.starts_[layout.columns_] = 1;
    return layout;
}

int64_t DigitLayout::packed() const {
    int64_t packed = 0;
    for (size_t column = columns_; column > 0; --column) packed = packed << 8 | starts_[column];
    return packed;
}

DigitLayout DigitLayout::unpacked(int64_t packed, size_t columns) {
    DigitLayout layout;
    layout.columns_ = columns;
    bool possible = packed >> 8 * columns == 0;
    for (size_t column = 0; column < columns; ++column) {
        layout.starts_.at(column + 1) = packed >> 8 * column & 0xff;
        possible = possible && layout.width(column) <= widest_column;
    }
    if (!possible || layout.line_digits() == 0) throw Damage{"some numbers have an impossible width"};
    return layout;
}

DigitTable::DigitTable(const DigitLayout& layout, size_t lines)
    : layout_{layout}, lines_{lines}, bytes_(layout.bytes_for(lines) + sizeof(uint64_t), '\0') {}

DigitTable DigitTable::read(Rows& row, size_t columns) {
    const DigitLayout layout = DigitLayout::unpacked(row.integer(), columns);
    DigitTable table{layout, static_cast<size_t>(row.integer(1, most_digit_lines))};
    const std::string_view bytes = row.bytes();
    if (bytes.size() != table.bytes().size()) throw Damage{"some numbers have the wrong length"};
    bytes.copy(table.bytes_.data(), bytes.size());
    return table;
}

void DigitTable::write_column(size_t column, std::span<const uint64_t> values) {
    const size_t width = layout_.width(column);
    if (width == 0) return;
    values = values.first(lines_);
    DigitWriter writer{bytes_.data(), layout_.start(column) * lines_};
    if (width <= 4) {
        for (const uint64_t value : values) writer.put(packed_four_digits[value], width);
    } else if (width <= 8) {
        for (const uint64_t value : values) writer.put(packed_eight_digits(value), width);
    } else {
        for (const uint64_t value : values) {
            const uint64_t upper = value / eight_digits;
            writer.put(packed_eight_digits(upper / eight_digits) << 32 | packed_eight_digits(upper % eight_digits),
                       width - 8);
            writer.put(packed_eight_digits(value % eight_digits), 8);
        }
    }
}

void DigitTable::read_column(size_t column, size_t first_line, std::span<uint64_t> values) const {
    const size_t width = layout_.width(column);
    const char* const bytes = bytes_.data();
    size_t next = layout_.start(column) * lines_ + first_line * width;
    const auto take = [&](size_t digits) { return digits_at(bytes, std::exchange(next, next + digits), digits); };
    if (width == 0) {
        std::ranges::fill(values, 0);
    } else if (width == 1) {
        for (uint64_t& value : values) value = take(1);
    } else if (width <= 4) {
        for (uint64_t& value : values) value = number_of_four(take(width));
    } else if (width <= digits_in_word) {
        for (uint64_t& value : values) value = number_of(take(width));
    } else {
        for (uint64_t& value : values) {
            value = number_of(take(width - 8)) * eight_digits;
            value += number_of(take(8));
        }
    }
}

uint64_t DigitTable::at(size_t line, size_t column) const {
    uint64_t value = 0;
    read_column(column, line, {&value, 1});
    return value;
}

uint64_t DigitTable::checksum() const { return hash_of(spool::checksum(bytes()), lines_, layout_.packed()); }

std::string DigitSql::at(size_t column) const {
    const auto end_of = [&](size_t index) { return "(" + layout + " >> " + std::to_string(8 * index) + " & 255)"; };
    const std::string start = column == 0 ? "0" : end_of(column - 1);
    const std::string width = "(" + end_of(column) + " - " + start + ")";
    const std::string first = "(" + start + " * " + lines + " + " + line + " * " + width + ")";
    return "CAST(substr(hex(substr(" + bytes + ", " + first + " / 2 + 1, 10)), " + first + " % 2 + 1, " + width +
           ") AS INT)";
}

}  // namespace lockstep::store
