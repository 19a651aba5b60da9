#pragma once

#include "analysis/checks/case.hpp"

// The sentences of findings about how processes ended or stalled. Each fills in the finding's title, rows and message.
namespace lockstep {

void tell_ending(const Evidence& evidence, const Death& death, Finding& finding);
void tell_ending(const Evidence& evidence, const RankFailure& failure, Finding& finding);
void tell_ending(const Evidence& evidence, const Stall& stall, Finding& finding);
void tell_ending(const Evidence& evidence, const Interruption& interruption, Finding& finding);

}  // namespace lockstep
