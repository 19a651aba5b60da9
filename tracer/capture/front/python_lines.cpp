// CPython describes these tables in Objects/lnotab_notes.txt and, since 3.11, in Objects/locations.md.
#include "capture/front/python_lines.hpp"

namespace lockstep::capture {
namespace {

int64_t line_from_steps(std::string_view table, int64_t line, int64_t byte) {
    for (size_t at = 0; at + 1 < table.size(); at += 2) {
        byte -= static_cast<uint8_t>(table[at]);
        if (byte < 0) break;
        line += static_cast<int8_t>(table[at + 1]);
    }
    return line;
}

int64_t line_from_ranges(std::string_view table, int64_t line, int64_t byte) {
    constexpr int8_t no_line = -128;
    for (size_t at = 0; at + 1 < table.size(); at += 2) {
        const auto change = static_cast<int8_t>(table[at + 1]);
        if (change != no_line) line += change;
        byte -= static_cast<uint8_t>(table[at]);
        if (byte < 0) return change != no_line ? line : 0;
    }
    return 0;
}

// Six bits in a byte, lowest first, with the sign in the lowest bit.
int64_t signed_number(std::string_view bytes) {
    constexpr size_t most_bytes = 6;
    int64_t value = 0;
    int shift = 0;
    for (const char byte : bytes.substr(0, most_bytes)) {
        value |= int64_t{byte & 63} << shift;
        shift += 6;
        if ((byte & 64) == 0) break;
    }
    return value % 2 == 1 ? -(value / 2) : value / 2;
}

int64_t line_from_locations(std::string_view table, int64_t line, int64_t instruction) {
    enum Form { next_line = 11, line_after_next, without_columns, in_full, no_location };
    for (size_t at = 0; at < table.size(); ++at) {
        // Only the first byte of an entry has its top bit set.
        const auto head = static_cast<uint8_t>(table[at]);
        if (head < 128) continue;
        const int form = head >> 3 & 15;
        if (form == next_line || form == line_after_next) line += form - next_line + 1;
        if (form == without_columns || form == in_full) line += signed_number(table.substr(at + 1));
        instruction -= (head & 7) + 1;
        if (instruction < 0) return form != no_location ? line : 0;
    }
    return 0;
}

}  // namespace

int32_t python_line_at(PythonLayout::Lines format, std::string_view table, int32_t first_line, int64_t instruction) {
    if (instruction < 0) return first_line;
    switch (format) {
        case PythonLayout::Lines::steps: return line_from_steps(table, first_line, 2 * instruction);
        case PythonLayout::Lines::ranges: return line_from_ranges(table, first_line, 2 * instruction);
        case PythonLayout::Lines::locations: return line_from_locations(table, first_line, instruction);
    }
    return 0;
}

}  // namespace lockstep::capture
