#pragma once

#include "analysis/analysis.hpp"
#include "formats/output.hpp"
#include "model/trace.hpp"

namespace lockstep {

// Chrome's trace JSON, which Perfetto opens: a track per thread, on one clock, with steps and findings.
void export_perfetto(const Trace& trace, const Analysis& analysis, const TextSink& sink);

// The rows and columns of the SQL view `calls`, as in RFC 4180.
void export_csv(const Trace& trace, const TextSink& sink);

}  // namespace lockstep
