#pragma once

#include <memory>
#include <mutex>

#include "analysis/checker/checked_run.hpp"
#include "store/database.hpp"
#include "store/trace_file.hpp"

// Runs the checker on a trace's calls. Everything here throws Error.
namespace lockstep::store {

// Judges the calls that the checker has not read, saves what it remembers, and then drops the history that is due.
// Like a fold, it may be killed, and several may take turns.
void check_new_calls(Database& database, const Progress& progress = {});

// A database that a CheckedRun goes on reading from, on any thread.
struct SharedDatabase {
    std::unique_ptr<Database> database;
    std::recursive_mutex mutex;
    bool in_transaction = false;
};

// The run as it is now. It changes nothing in the file. Without `spool_remains`, no process can still be running.
[[nodiscard]] CheckedRun read_checked_run(const std::shared_ptr<SharedDatabase>& shared, bool spool_remains);

}  // namespace lockstep::store
