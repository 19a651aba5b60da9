#pragma once

#include "analysis/checks/case.hpp"

// The sentences of findings that rest on another tool's word. Each fills in the title, rows, message and help.
namespace lockstep {

void tell_logged(const Evidence& evidence, const UnseenCause& drift, Finding& finding);
void tell_logged(const Evidence& evidence, const StuckCall& stuck, Finding& finding);
void tell_logged(const Evidence& evidence, const LibraryError& refusal, Finding& finding);

}  // namespace lockstep
