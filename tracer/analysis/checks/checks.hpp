#pragma once

#include "analysis/checks/casebook.hpp"

// Each check reads the evidence and opens cases. inquiry.cpp lists the ones that run.
namespace lockstep {

// arguments.cpp: what the rules found in a column, and errors from the library that they do not explain
void check_arguments(const Evidence& evidence, Casebook& book);
void check_library_errors(const Evidence& evidence, Casebook& book);
// order.cpp: skipped and extra calls, and ranks that stopped early
void check_order(const Evidence& evidence, Casebook& book);
// membership.cpp
void check_membership(const Evidence& evidence, Casebook& book);
// payloads.cpp
void check_payloads(const Evidence& evidence, Casebook& book);
// endings.cpp
void check_deadlocks(const Evidence& evidence, Casebook& book);
void check_deaths(const Evidence& evidence, Casebook& book);
// leaks.cpp
void check_request_leaks(const Evidence& evidence, Casebook& book);
void check_comm_leaks(const Evidence& evidence, Casebook& book);
// turns.cpp: calls that agree, but were probably not meant for each other
void check_swapped_sites(const Evidence& evidence, Casebook& book);
void check_threads(const Evidence& evidence, Casebook& book);
// crossed_order.cpp
void check_crossed_order(const Evidence& evidence, Casebook& book);
// remarks.cpp: no faults, but worth knowing
void check_coverage(const Evidence& evidence, Casebook& book);
void check_repairs(const Evidence& evidence, Casebook& book);
void check_interruption(const Evidence& evidence, Casebook& book);
void check_stragglers(const Evidence& evidence, Casebook& book);

}  // namespace lockstep
