#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "spool/codec.hpp"
#include "workers/crew.hpp"

// One worker writes the trace and runs the checker. The others are its helpers: each folds its share of the spool files
// into a scratch trace, hands the new rows to the writer, and then digests those calls for the checker.
namespace lockstep::workers {

struct Orders {
    std::string trace;
    std::string token;  // a file beside the trace, which only workers that share that folder can see
    bool job_ended = false;
    double wait_seconds = 0;
};

// Bytes between the writer and its helpers, both ways.
struct Traffic {
    int64_t headers = 0;  // and the names of the files
    int64_t loans = 0;
    int64_t rows = 0;
    int64_t digests = 0;  // and times
};

struct Report {
    std::string error;  // if there is one, the helpers are still at work and must be stopped
    std::vector<std::string> problems;
    bool finished = false;
    int64_t processes = 0;
    int64_t spools = 0;          // the separate folders
    std::vector<int64_t> files;  // how many each worker has read
    int64_t skimmed_calls = 0;
    int64_t writer_cpu_ns = 0;
    Traffic traffic;
};

// Every worker calls this, and the writer gets the report. Throws Error if none of them can be the writer.
[[nodiscard]] std::optional<Report> work(Crew& crew, const Orders& orders);

}  // namespace lockstep::workers

namespace lockstep::spool {
LOCKSTEP_LAYOUT(workers::Traffic, x.headers, x.loans, x.rows, x.digests);
LOCKSTEP_LAYOUT(workers::Report, x.error, x.problems, x.finished, x.processes, x.spools, x.files, x.skimmed_calls,
                x.writer_cpu_ns, x.traffic);
}  // namespace lockstep::spool
