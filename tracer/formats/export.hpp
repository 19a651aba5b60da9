#pragma once

#include "analysis/checker/checked_run.hpp"
#include "formats/output.hpp"
#include "model/trace.hpp"

namespace lockstep {

// Chrome's trace JSON, which Perfetto opens: a track per thread, on one clock, with steps and findings.
void export_perfetto(const CheckedRun& run, const TextSink& sink);

// The rows and columns of the SQL view `calls`, as in RFC 4180. A long run's rows come page by page.
void export_csv(const CheckedRun& run, const TextSink& sink);

}  // namespace lockstep
