#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace lockstep::viewer {

// The columns [first, end), which are several repeats of the same calls. Loops inside may run for longer or shorter
// in each repeat. With one repeat, they are the different calls that a library made for one line of the program.
struct Loop {
    uint32_t first = 0;
    uint32_t end = 0;
    uint32_t repeats = 0;
    uint32_t level = 0;  // higher than that of the loops inside it

    bool operator==(const Loop&) const = default;
};

// What kind of call a column has. Columns of one kind have one symbol, which is odd if a step begins with them.
using Symbol = uint32_t;
// For a column that must stay in sight.
inline constexpr Symbol unrepeatable = 0;

// The loops that are worth folding, by their first column and with the outer ones first. One that runs up to an
// unrepeatable column or the end is without its last repeat, so that what led there stays in sight.
[[nodiscard]] std::vector<Loop> find_loops(std::span<const Symbol> columns);

// Likewise, for columns that have equal `places` if one line made them through one function of a library. Loops around
// such calls go by the places alone.
[[nodiscard]] std::vector<Loop> find_loops(std::span<const Symbol> columns, std::span<const Symbol> places);

}  // namespace lockstep::viewer
