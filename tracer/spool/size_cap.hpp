#pragma once

#include "spool/header.hpp"
#include "spool/writer.hpp"

// --max-size is for all that a process puts on the disk at any moment: its spool, its part of the trace, and the
// journal of a fold.
namespace lockstep::spool {

// Fills in the cap, the shape of the spool file, and what is left for the trace.
void share_out_cap(const WriterOptions& options, Identity& identity);

}  // namespace lockstep::spool
