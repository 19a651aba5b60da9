#pragma once

#include "analysis/checks/case.hpp"

// Findings in the words of a PyTorch program: its modules, parameters and groups.
namespace lockstep {

// Each writes the message and the help, and the title and the rows where they are not a call's.
void tell_of_model(const Evidence& evidence, const DifferentModules& different, Finding& finding);
void tell_of_model(const Evidence& evidence, const DifferentGroups& different, Finding& finding);
void tell_of_model(const Evidence& evidence, const AbsenceFromGroup& absence, Finding& finding);

// Opens a finished message with the module that was skipped or the gradients that were missing, if any.
void add_the_models_words(const Evidence& evidence, const Case& found, Finding& finding);

}  // namespace lockstep
