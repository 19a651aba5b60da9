#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

// The numbers that decide verdicts and bound the checker's memory, each with its reason.
namespace lockstep::threshold {

// Waits.

// A shorter wait proves nothing: the message that ends it may be under way. The next four follow from this one.
inline constexpr int64_t lasting_wait_ns = 750'000'000;

// Ranks begin to wait at different moments. Once one has waited this long, a wait that they share has usually lasted.
inline constexpr int64_t noticeable_wait_ns = lasting_wait_ns * 4 / 3;

// A job is not diagnosed as hung before it has been still for this long, whatever --hang-after says.
inline constexpr int64_t shortest_standstill_ns = 2 * lasting_wait_ns;

// The live monitors show a standstill from here on, so that they do not flicker at every slow step.
inline constexpr int64_t shown_standstill_ns = 2 * noticeable_wait_ns;

// A process whose last sign of life is no older than this counts as alive.
inline constexpr int64_t longest_silence_ns = 2 * lasting_wait_ns;

// Hosts that share no synchronising call are left on their wall clocks, which are taken to be this close.
inline constexpr int64_t wall_clock_error_ns = 1'000'000'000;

// Findings.

// A straggler must have held the others up for long enough to matter, and stand out among the ranks and within the run.
inline constexpr int64_t least_straggling_ns = 1'000'000'000;
[[nodiscard]] constexpr int64_t stragglers_share_of_waiting(int64_t all_waiting_ns) { return all_waiting_ns / 3 * 2; }
[[nodiscard]] constexpr int64_t stragglers_share_of_run(int64_t run_ns) { return run_ns / 10; }

// A stretch of code is named only if it explains this much of the time that its rank held the others up.
[[nodiscard]] constexpr int64_t least_loss_in_stretch(int64_t caused_ns) { return caused_ns / 3; }

// Programs keep a few communicators from one line on purpose. More than this is a loop that does not free them.
inline constexpr int64_t most_live_comms = 100;

// Two calls that disagree with the others' count as swapped only this close together. Further on, it may be chance.
inline constexpr uint32_t furthest_swap_columns = 8;

// A member that makes this many calls from one place is in a loop.
inline constexpr int calls_that_make_a_habit = 2;

// A call is taken to be inside a loop if one of this many before it is a habit.
inline constexpr uint32_t longest_round_columns = 8;

// Clean-up code that runs inside MPI_Finalize makes few calls, so the search for an earlier Finalize stops here.
inline constexpr uint32_t most_calls_inside_finalize = 256;

// A process that has failed makes few calls before it ends. No more than aftermath_columns, so that they are unjudged.
inline constexpr uint32_t most_calls_while_unwinding = 32;

// Two calls this close together in one function may be the two branches of an `if`.
inline constexpr int32_t most_lines_between_branches = 12;

// Calls from different paths seldom have arguments that fit. If more kinds do in a row, they were meant to meet.
inline constexpr size_t most_chance_meetings = 2;

// A NaN that comes and goes at one place is listed this often. After that the reader knows, and it is only counted.
inline constexpr uint64_t listed_non_finite_episodes = 8;

// Putting findings in causal order compares each with every other.
inline constexpr size_t most_findings = 200;

// When a large job falls apart, every rank may end differently. These bound the deadlocks and the deaths of a run, and
// the early ends on one communicator.
inline constexpr size_t most_outcomes = 32;
inline constexpr size_t most_early_ends = 16;

// Listing all that each process waits for would take the square of the number of ranks.
inline constexpr size_t most_awaited = 16;

// Messages.

// Each place has one of these, and only the first of a run are worth reading.
inline constexpr size_t most_message_faults = 64;

// Messages from a place with more tags or sizes than this have no usual one.
inline constexpr size_t most_habits_of_a_place = 64;

// A log's latest messages stay unjudged: findings tell of them, and a cycle is found only among those in memory.
[[nodiscard]] constexpr int64_t recent_messages(int64_t processes) {
    return std::clamp<int64_t>((1 << 16) / std::max<int64_t>(processes, 1), 32, 256);
}

// How many of a log's messages may wait for their partners. Beyond that, pairing starts afresh.
[[nodiscard]] constexpr int64_t most_unpaired_messages(int64_t processes) {
    return std::clamp<int64_t>((1 << 20) / std::max<int64_t>(processes, 1), 1 << 12, 1 << 17);
}

// A round takes this many new messages.
inline constexpr int64_t round_messages = 1 << 16;

// Lining calls up.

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

// Where both calls come from one line, it takes this many matches after a shift to believe in it.
inline constexpr uint32_t convincing_matches = 3;

// The checker's rounds.

// The checker takes this many new calls at a time, or fewer where they would need more than `round_bytes` of memory.
// A page is as large as a round.
inline constexpr int64_t round_calls = 1 << 18;
inline constexpr int64_t least_round_calls = 1 << 10;
inline constexpr int64_t round_bytes = 20 << 20;

// Fewer new calls than this are cheaper to judge again at each look than to settle.
inline constexpr int64_t calls_worth_settling = 1 << 14;

// The newest freed communicators are remembered, because a call on a null communicator is explained by them.
inline constexpr size_t remembered_freed_comms = 64;

// No call shows that a persistent request is freed, so the oldest idle ones beyond this many are forgotten. If one is
// started again, its calls are matched by their numbers.
inline constexpr size_t remembered_idle_requests = 128;

// Statistics add up the freed communicators beyond this many, since a loop may make millions.
inline constexpr size_t listed_freed_comms = 1000;

}  // namespace lockstep::threshold
