#pragma once

#include <cstdint>
#include <span>
#include <unordered_set>

#include "store/process_fold.hpp"
#include "store/row_stream.hpp"

// What passes between a trace and a helper's scratch trace: rows of these tables, and some notes among them.
namespace lockstep::store {

enum class LoanRow : uint8_t {
    processes,
    communicators,
    members,
    contexts,
    variants,
    chunks,
    events,
    open_calls,
    message_logs,
    message_chunks,
    limits,
    uses,
    snapshots,
    stack_frames,
    fingerprints,
    parts,
    places,
    data,

    task,    // begins a process's rows in a loan: the task's number, the process, its spool file, the run's revision
    result,  // begins them on the way back: its ProcessFoldResult
    join,    // a CommTable::Join
};

void put(RowSender& rows, LoanRow kind, Parameters values);
// The query must give whole rows of that table.
void put_rows(RowSender& rows, LoanRow table, Database& database, const char* select, Parameters parameters);
// The fingerprint, part or place with this key.
void put_content(RowSender& rows, Database& database, Key key);
// Adds the keys that a process's rows of `uses` list to `known`, and returns those that were not in it.
[[nodiscard]] std::vector<Key> newly_used_keys(Database& database, int64_t process,
                                               std::unordered_set<uint64_t>& known);
void insert_row(Database& database, LoanRow table, std::span<const Parameter> values);

}  // namespace lockstep::store

namespace lockstep::spool {
LOCKSTEP_LAYOUT(store::ProcessFoldResult, x.more, x.needs_drop, x.position, x.log_end, x.is_gone, x.finished,
                x.new_snapshot, x.activity, x.new_problem);
}  // namespace lockstep::spool
