#pragma once

#include <memory>
#include <mutex>

#include "analysis/checker/checked_run.hpp"
#include "store/database.hpp"
#include "store/trace_file.hpp"

// Runs the checker on a trace's calls. Everything here throws Error.
namespace lockstep::store {

class Helpers;

// Judges the calls that the checker has not read, saves what it remembers, and then drops the history that is due.
// Like a fold, it may be killed, and several may take turns.
void check_new_calls(Database& database, const Progress& progress = {}, Helpers* helpers = nullptr);

// For processes whose calls come later than their peers', since no earlier fold could see their spools. If the checker
// has gone on without any, it starts again, unless calls have been dropped since. Call it inside a transaction.
void make_room_for_latecomers(Database& database, bool any_newcomer);

// A database that a CheckedRun goes on reading from, on any thread.
struct SharedDatabase {
    std::unique_ptr<Database> database;
    std::recursive_mutex mutex;
    bool in_transaction = false;
};

// The run as it is now. It changes nothing in the file. Without `spool_remains`, no process can still be running.
[[nodiscard]] CheckedRun read_checked_run(const std::shared_ptr<SharedDatabase>& shared, bool spool_remains);

}  // namespace lockstep::store
