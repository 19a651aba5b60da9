#pragma once

#include "analysis/checks/particulars.hpp"
#include "model/finding.hpp"
#include "model/trace.hpp"

// The words for what --payload finds in a model's numbers. Each fills in a finding that has its suspects and its call.
namespace lockstep {

void tell_of_values(const Trace& trace, const NonFinite& value, Finding& finding);
void tell_of_values(const Trace& trace, const Drift& drift, Finding& finding);

}  // namespace lockstep
