#pragma once

#include <cstdint>
#include <functional>

#include "store/bookmark.hpp"
#include "store/call_writer.hpp"
#include "store/process_fold.hpp"

// Folds how a process stands now, which its spool keeps outside the log. That fits only a log that is read to its end.
namespace lockstep::store {

void fold_ending(spool::Reader& reader, const Bookmark& mark, Process& facts);
// Returns whether there was one.
bool fold_new_snapshot(const FoldTables& tables, spool::Reader& reader, int64_t process, Bookmark& mark);
void fold_waits(const FoldTables& tables, spool::Reader& reader, const Bookmark& mark, CallWriter& calls,
                const std::function<int64_t(uint64_t ticks)>& time_of, ProcessRow& process);

// Once, and only up to a limit.
void add_gap(Process& facts, const Gap& gap);
[[nodiscard]] Gap copier_lost_gap();

}  // namespace lockstep::store
