#include "store/digits.hpp"

#include "spool/codec.hpp"

namespace lockstep::store {
namespace {

constexpr size_t widest_column = 19;
constexpr uint64_t eight_digits = 100'000'000;

constexpr auto four_digits = [] {
    std::array<uint16_t, 10'000> table{};
    for (size_t number = 1; number < table.size(); ++number) table[number] = table[number / 10] << 4 | number % 10;
    return table;
}();

size_t digits_of(uint64_t number) {
    size_t digits = 0;
    for (uint64_t power = 1; digits < widest_column && number >= power; power *= 10) ++digits;
    return digits;
}

}  // namespace

DigitLayout DigitLayout::fitting(std::initializer_list<uint64_t> largest) {
    DigitLayout layout;
    for (const uint64_t value : largest) {
        const size_t end = layout.stride() + digits_of(value);
        layout.starts_.at(++layout.columns_) = end;
    }
    if (layout.stride() == 0) layout.starts_[layout.columns_] = 1;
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
    if (!possible || layout.stride() == 0) throw spool::Damage{"some numbers have an impossible width"};
    return layout;
}

DigitTable::DigitTable(const DigitLayout& layout, size_t lines)
    : layout_{layout}, lines_{lines}, bytes_(layout.bytes_for(lines) + sizeof(uint64_t), '\0') {}

DigitTable::DigitTable(const DigitLayout& layout, size_t lines, std::string_view bytes) : DigitTable{layout, lines} {
    if (bytes.size() != layout.bytes_for(lines)) throw spool::Damage{"some numbers have the wrong length"};
    bytes.copy(bytes_.data(), bytes.size());
}

void DigitTable::put(uint64_t value, size_t width) {
    if (width > digits_in_word) [[unlikely]] {
        put(value / eight_digits, width - 8);
        return put(value % eight_digits, 8);
    }
    uint64_t digits = 0;
    for (size_t done = 0; done < width; done += 4, value /= 10'000) {
        digits |= uint64_t{four_digits[value % 10'000]} << 4 * done;
    }
    // A half-filled byte is written again.
    last_digits_ = last_digits_ << 4 * width | digits;
    const uint64_t word = __builtin_bswap64(last_digits_ << (64 - 4 * (written_digits_ % 2 + width)));
    std::memcpy(bytes_.data() + written_digits_ / 2, &word, sizeof word);
    written_digits_ += width;
}

uint64_t DigitTable::get_wide(size_t first, size_t width) const {
    return get(first, width - 8) * eight_digits + get(first + width - 8, 8);
}

std::string DigitSql::at(size_t column) const {
    const auto start_of = [&](size_t index) {
        return index == 0 ? "0" : "(" + layout + " >> " + std::to_string(8 * (index - 1)) + " & 255)";
    };
    const std::string first = "(" + line + " * " + start_of(columns) + " + " + start_of(column) + ")";
    return "CAST(substr(hex(substr(" + bytes + ", " + first + " / 2 + 1, 10)), " + first + " % 2 + 1, " +
           start_of(column + 1) + " - " + start_of(column) + ") AS INT)";
}

}  // namespace lockstep::store
