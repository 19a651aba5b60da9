#pragma once

#include <string>

#include "analysis/recorded_values.hpp"
#include "formats/output.hpp"

namespace lockstep {

// Writes NumPy's format, in C order. Returns a sentence if NumPy cannot show the elements as they were, or else "".
std::string write_npy(const RecordedArray& array, const TextSink& sink);

}  // namespace lockstep
