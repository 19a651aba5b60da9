#pragma once

#include <string>
#include <vector>

#include "analysis/checker/digests.hpp"
#include "store/helpers.hpp"
#include "store/totals_layout.hpp"

// What the writer asks of a helper. Each request is a message, and so is what comes with it and the answer.
namespace lockstep::workers {

enum class Request : uint8_t {
    look,           // the name of a file in the writer's spool, or none -> a Sight
    wait,           // -> true, once its spool's processes have ended or the time is up
    list,           // -> a Listing
    read_headers,   // paths -> SpoolHeaders
    fold,           // a loan -> deliveries, until all its processes are back
    digest,         // Portions -> Digests
    time,           // Portions, and a Timetable -> TimeSums
    remove_files,   // those whose headers it has read -> true
    remove_folder,  // -> whether it was empty
    stop,
};
constexpr Request last_of(Request) { return Request::stop; }

// Which spool a worker has before it.
struct Sight {
    bool is_writers = false;
    uint64_t folder = 0;  // equal for workers on one host that have the same; 0 if it has none
};

struct Listing {
    std::vector<std::string> names;
    bool is_supervised = false;
};

}  // namespace lockstep::workers

namespace lockstep::spool {
LOCKSTEP_LAYOUT(workers::Sight, x.is_writers, x.folder);
LOCKSTEP_LAYOUT(workers::Listing, x.names, x.is_supervised);
LOCKSTEP_LAYOUT(store::SpoolHeader, x.path, x.is_read, x.identity, x.problem, x.is_refused);

LOCKSTEP_LAYOUT(Portion, x.process, x.calls, x.first_unread);
LOCKSTEP_LAYOUT(CommKey, x.world, x.identity, x.size);
LOCKSTEP_LAYOUT(ColumnDigest, x.calls, x.sum, x.kind, x.was_read);
LOCKSTEP_LAYOUT(Arrivals, x.last_ns, x.runner_up_ns, x.last_member, x.last_process);
LOCKSTEP_LAYOUT(ClockDigest, x.arrivals, x.first_exit_ns);
LOCKSTEP_LAYOUT(CommDigest, x.columns, x.clocks, x.least_first_seq, x.most_first_seq);
LOCKSTEP_LAYOUT(CallOrder::Move, x.code);
LOCKSTEP_LAYOUT(CallOrder, x.lanes, x.moves, x.processes);
LOCKSTEP_LAYOUT(Digests, x.comms, x.orders);

LOCKSTEP_LAYOUT(ClockCorrection, x.offset_ns, x.error_ns);
LOCKSTEP_LAYOUT(Latecomer, x.arrivals.last_ns, x.arrivals.runner_up_ns, x.clock, x.error_ns);
LOCKSTEP_LAYOUT(Timetable, x.comms, x.clocks);
LOCKSTEP_LAYOUT(TimeSums::OfComm, x.row, x.held_up_ns);
LOCKSTEP_LAYOUT(TimeSums::OfProcess, x.process, x.total_ns, x.waiting_ns);
LOCKSTEP_LAYOUT(TimeSums, x.totals, x.comms, x.processes);
}  // namespace lockstep::spool
