#pragma once

#include <algorithm>
#include <cstdint>

// The numbers that decide verdicts and bound the checker's memory, each with its reason.
namespace lockstep::threshold {

// How many columns of a communicator make about this many calls, within limits.
[[nodiscard]] constexpr uint32_t columns_for(uint32_t calls, int32_t members, uint32_t least, uint32_t most) {
    return std::clamp(calls / static_cast<uint32_t>(std::max(members, 1)), least, most);
}

// How far the aligner looks back and ahead to explain a mismatch, and so the longest skip that it finds. These columns
// stay in memory until it has decided.
[[nodiscard]] constexpr uint32_t window_columns(int32_t members) { return columns_for(1 << 17, members, 256, 1 << 14); }

// The columns before a finding that checks may read, and that are kept with it. They should span a loop's last round.
[[nodiscard]] constexpr uint32_t history_columns(int32_t members) { return columns_for(1 << 11, members, 32, 512); }

// The same after a finding. Two calls that are further apart do not count as swapped.
[[nodiscard]] constexpr uint32_t aftermath_columns(int32_t members) { return std::min(history_columns(members), 64U); }

// How far the others may run ahead of a member before the checker goes on without it. Libraries buffer far fewer calls,
// so in practice that member's record is missing.
[[nodiscard]] constexpr uint32_t longest_lag_columns(int32_t members) {
    return columns_for(1 << 20, members, window_columns(members), 1 << 20);
}

// After a shift, this many calls show whether it was right. Their matches, at two bits each, must fit one word.
inline constexpr uint32_t outlook_calls = 30;

// Shifts up to this length are always tried. In a loop, some longer one nearly always fits by chance, so those are
// tried only where nothing else does.
inline constexpr uint32_t short_shift_calls = 64;

// The checker takes this many new calls at a time, or fewer where they would need more than `round_bytes` of memory.
// A page is as large as a round.
inline constexpr int64_t round_calls = 1 << 18;
inline constexpr int64_t least_round_calls = 1 << 10;
inline constexpr int64_t round_bytes = 20 << 20;

// Fewer new calls than this are cheaper to judge again at each look than to settle.
inline constexpr int64_t calls_worth_settling = 1 << 14;

// The newest freed communicators are remembered, because a call on a null communicator is explained by them.
inline constexpr size_t remembered_freed_comms = 64;

// Statistics add up the freed communicators beyond this many, since a loop may make millions.
inline constexpr size_t listed_freed_comms = 1000;

}  // namespace lockstep::threshold
