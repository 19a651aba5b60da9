#pragma once

#include <optional>

#include "analysis/checker/checker.hpp"
#include "analysis/recorded_values.hpp"

namespace lockstep {

// The checks see only checksums. Where the data behind a payload_mismatch or a buffer_modified was kept, this adds
// which elements differ. Nothing if no finding gains by it.
[[nodiscard]] std::optional<Analysis> with_differing_values(const Excerpt& verdict, const DataReader& read_data);

}  // namespace lockstep
