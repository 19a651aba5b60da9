#pragma once

#include <functional>
#include <string>
#include <vector>

#include "workers/work.hpp"

// Starts the workers as an MPI job, and hears from them.
namespace lockstep::workers {

struct FoldJob {
    std::string trace;
    bool job_ended = false;
    double wait_seconds = 0;
    std::vector<std::string> launcher;
    std::string mpi;  // as in OwnMpiJob
    std::function<bool()> is_cancelled;
};

// Returns when the job has ended. Throws Error unless it has done its work.
[[nodiscard]] Report run(const FoldJob& job);

// The workers' side.
[[nodiscard]] Orders orders_in(const std::string& argument);
void leave_report(const Orders& orders, const Report& report);
// It begins a line that says why a worker has given up, among whatever else the launcher prints.
inline constexpr const char* complaint_mark = "lockstep worker: ";

}  // namespace lockstep::workers
