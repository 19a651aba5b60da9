#pragma once

#include <cstdint>
#include <vector>

#include "store/rows.hpp"

// Keeping a trace within its size cap. History goes as it does in the spool, a segment at a time.
namespace lockstep::store {

// Where one of a spool's segments begins in the trace.
struct SegmentMark {
    spool::Position position = 0;
    int64_t first_call = 0;
    int64_t first_context = 0;
    uint64_t bytes = 0;  // an estimate of what it takes in the trace
};

// Notes that a segment refers to these fingerprints, parts, places, data and communicator identities.
void note_uses(Database& database, int64_t process, spool::Position segment, const std::vector<Key>& keys);
// Deletes the process's history before a segment.
void drop_history(Database& database, ProcessRow& process, const SegmentMark& first_kept);
// Deletes what no segment refers to any more.
void collect_garbage(Database& database);

}  // namespace lockstep::store
