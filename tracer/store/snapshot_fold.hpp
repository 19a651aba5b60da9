#pragma once

#include <cstdint>

#include "spool/snapshot.hpp"
#include "store/database.hpp"
#include "store/symbols.hpp"

namespace lockstep::store {

// Replaces a process's snapshot in the trace by the one from its spool. Call remove_unused_stacks before the commit.
void fold_snapshot(Database& database, Symbols& symbols, spool::PathRules rules, int64_t process,
                   const spool::SnapshotArea::Content& content);

}  // namespace lockstep::store
