#pragma once

#include <string>

#include "analysis/checker/checked_run.hpp"
#include "formats/output.hpp"
#include "store/kept_source.hpp"

namespace lockstep {

// The verdict as one web page of under 1 MB, which has no script and loads nothing. `trace_name` is for the heading and
// for the commands that it suggests, and may be empty.
void export_html(const CheckedRun& run, const std::string& trace_name, SourceFinder& source, const TextSink& sink);

}  // namespace lockstep
