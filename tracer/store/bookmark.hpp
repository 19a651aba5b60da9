#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "spool/records.hpp"
#include "store/history.hpp"

namespace lockstep::store {

// A thread's latest composite.
struct Composite {
    uint64_t thread = 0;
    int64_t call = 0;
};

// With the table `open_calls`, all that a fold needs in order to go on where the last one stopped.
struct Bookmark {
    spool::Position position = 0;
    spool::ClockPair clock;
    int64_t last_enter_ns = 0;
    int64_t next_context = 0;
    std::vector<SegmentMark> segments;  // those that are not due to be dropped
    std::vector<Composite> composites;
    std::optional<Gap> problem;              // the user has been told of it
    std::vector<spool::Position> landmarks;  // some places in the last segment where a fold went on
    spool::Key snapshot;                     // the stamp of the last one that was folded
    int64_t step = 0;                        // how many have ended; no_step after a loss, until the next one ends
    int64_t calls_lost = 0;                  // how many more the writer has counted than the trace has numbered
    bool has_messages = false;
    spool::Key ring;                    // the stamp of the messages' ring, as it was last folded
    std::optional<int64_t> ring_calls;  // as in MessageArea::Content
    bool is_elsewhere = false;          // the spool is on a disk that only its own host sees
};

}  // namespace lockstep::store

namespace lockstep::spool {
LOCKSTEP_LAYOUT(store::Composite, x.thread, x.call);
LOCKSTEP_LAYOUT(store::SegmentMark, x.position, x.first_call, x.first_context, x.bytes);
LOCKSTEP_LAYOUT(store::Bookmark, x.position, x.clock, x.last_enter_ns, x.next_context, x.segments, x.composites,
                x.problem, x.landmarks,
                added(x.snapshot, x.step, x.calls_lost, x.has_messages, x.ring, x.ring_calls, x.is_elsewhere));
}  // namespace lockstep::spool
