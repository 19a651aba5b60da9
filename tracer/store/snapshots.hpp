#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "model/snapshot.hpp"
#include "model/trace.hpp"
#include "store/database.hpp"

// The tables `snapshots` and `stack_frames`. Equal stacks are stored once, under a key.
namespace lockstep::store {

[[nodiscard]] bool has_stack(Database& database, Key key);
void write_stack(Database& database, Key key, const std::vector<Site>& frames);
// Throws Damage if there is none.
[[nodiscard]] std::vector<Site> read_stack(Database& database, Key key);
void remove_unused_stacks(Database& database);

// Replaces a process's snapshot. `key_of` stores the stack that has an id in it.
void write_snapshot(Database& database, int64_t process, const Snapshot& snapshot,
                    const std::function<Key(StackId)>& key_of);
// Gives each of the trace's processes its snapshot. `time_of` moves a stored time to the trace's clock.
void load_snapshots(Database& database, Trace& trace, const std::function<StackId(const std::vector<Site>&)>& add_stack,
                    const std::function<int64_t(ProcessId, int64_t)>& time_of);

}  // namespace lockstep::store
