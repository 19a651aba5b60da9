#include "analysis/checks/crossed_order.hpp"

#include <algorithm>

#include "analysis/checks/checks.hpp"

namespace lockstep {

std::vector<CallRef> crossed_calls(const Evidence& evidence, Queues queues) {
    std::vector<CallRef> calls;
    if (std::ranges::any_of(evidence.matchings, &Matching::interrupted)) return calls;
    for (const Hold& hold : cycle_of_calls(evidence.trace, queues)) calls.push_back(hold.call);
    return calls;
}

void check_crossed_order(const Evidence& evidence, Casebook& book) {
    const std::vector<CallRef> cycle = crossed_calls(evidence, Queues::run_side_by_side);
    if (cycle.empty()) return;
    Case found = case_of_call(evidence, {Kind::possible_deadlock}, cycle.front(), CrossedOrder{});
    for (const CallRef call : cycle) add_suspect(evidence, found, call);
    // Once calls are out of step, or a fault has made the job hang, their positions no longer say which belong
    // together.
    found.unless.broken_order = true;
    found.unless.error_in_a_call = std::ranges::any_of(evidence.analysis.waits, &Standing::blocked);
    book.add(std::move(found));
}

}  // namespace lockstep
