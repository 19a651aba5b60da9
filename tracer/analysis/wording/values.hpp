#pragma once

#include <span>

#include "analysis/checks/case.hpp"
#include "model/finding.hpp"
#include "model/trace.hpp"

// The words for what --payload finds in a model's numbers. Each fills in a finding that has its suspects and its call.
namespace lockstep {

void tell_of_values(const Trace& trace, const NonFinite& value, Finding& finding);
void tell_of_values(const Trace& trace, const Drift& drift, Finding& finding);
// Adds to a failure's finding if one of the cases is of a NaN or an infinity that the failed rank had just received.
void tell_of_recent_nan(const Trace& trace, const RankFailure& failure, std::span<const Case> cases, Finding& finding);

}  // namespace lockstep
