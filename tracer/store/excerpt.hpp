#pragma once

#include <functional>
#include <span>

#include "model/number_set.hpp"
#include "model/trace.hpp"
#include "model/weight.hpp"
#include "store/database.hpp"
#include "store/history.hpp"

namespace lockstep {
struct OwnCalls;
struct Portion;
}  // namespace lockstep

namespace lockstep::store {

// Loads all processes with their facts, waits and snapshots, and those of the selected calls and messages that are in
// the file. Of the rest it loads only what those need, the communicators whose numbers are in `more_comms`, and the
// ancestors of both. Either set may reach past the last number.
//
// A step comes with the call after it, and a process's last steps with its last call. A recorded loss comes if it lies
// before a selected call and after the first, or just before the first; at the process's end it comes like a step.
// Selected calls that have been dropped are a loss too.
//
// Every index in the result is in range. Call it inside a transaction. It throws Damage, and TooHeavy soon after
// the result has outgrown `most_bytes`.
[[nodiscard]] Trace load_excerpt(Database& database, const CallSet& calls, const NumberSet& more_comms,
                                 const MessageSet& messages = {}, int64_t most_bytes = any_bytes);

// Loads one portion after the other, and reads no row of any other process. Their calls must be in the file. Of one
// that would outgrow `most_bytes`, it loads only the start.
void load_portions(Database& database, std::span<const Portion> portions, int64_t most_bytes,
                   const std::function<void(const OwnCalls&)>& visit);

}  // namespace lockstep::store
