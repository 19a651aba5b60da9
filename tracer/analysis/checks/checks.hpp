#pragma once

#include "analysis/checks/casebook.hpp"

// Each check reads the evidence and opens cases. It writes no sentence, and does not look at what others have found.
namespace lockstep {

using Check = void(const Evidence& evidence, Casebook& book);

Check check_arguments;       // what the rules found in a column
Check check_library_errors;  // those that the rules do not explain
Check check_order;           // skipped and extra calls, and ranks that stopped early
Check check_membership;
Check check_payloads;
Check check_non_finite;
Check check_request_leaks;
Check check_comm_leaks;
Check check_swapped_sites;
Check check_threads;
Check check_repairs;
Check check_crossed_order;

// The checker runs these in every round, and keeps the calls that their cases name.
inline constexpr Check* checks_of_calls[] = {check_arguments,     check_library_errors, check_order,
                                             check_membership,    check_payloads,       check_non_finite,
                                             check_request_leaks, check_comm_leaks,     check_swapped_sites,
                                             check_threads,       check_repairs,        check_crossed_order};

Check check_groups;  // PyTorch's new_group
Check check_messages;
Check check_deadlocks;
Check check_deaths;    // inside a collective
Check check_failures;  // outside any
Check check_stalls;
Check check_stuck_calls;
Check check_coverage;
Check check_interruption;
Check check_stragglers;

// These look at how the run stands now, and run only for a verdict.
inline constexpr Check* checks_of_the_present[] = {
    check_groups, check_messages,    check_deadlocks, check_deaths,       check_failures,
    check_stalls, check_stuck_calls, check_coverage,  check_interruption, check_stragglers};

}  // namespace lockstep
