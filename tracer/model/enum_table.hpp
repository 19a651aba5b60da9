#pragma once

#include <cstddef>

namespace lockstep {

// Whether a table has one row for each value of an enum, in the enum's order.
template <typename Row, size_t rows, typename Enum>
constexpr bool has_a_row_for_each(const Row (&table)[rows], Enum Row::*key) {
    for (size_t row = 0; row < rows; ++row) {
        if (static_cast<size_t>(table[row].*key) != row) return false;
    }
    return rows == static_cast<size_t>(last_of(Enum{})) + 1;
}

}  // namespace lockstep
