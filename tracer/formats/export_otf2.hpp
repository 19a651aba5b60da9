#pragma once

#include <string>

#include "analysis/checker/checked_run.hpp"

namespace lockstep {

// An OTF2 archive, for Vampir and Scalasca. `output` is its anchor file, NAME.otf2, or else a folder for traces.otf2.
// Throws Error if any part of it exists, or if this build lacks the library. A failure leaves nothing behind.
void export_otf2(const CheckedRun& run, const std::string& output);

}  // namespace lockstep
