#include "replay/planner/order.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "model/back_ends.hpp"

namespace lockstep::replay {
namespace {

size_t key_of(uint32_t collective, bool wait) { return 2 * size_t{collective} + (wait ? 1 : 0); }

size_t key_count(const Plan& plan) { return 2 * plan.collectives.size(); }

// A request is leaked if its rank reached Finalize without completing it. A rank that stopped earlier may have meant to
// wait for it.
bool leaks_request(const Trace& trace, CallRef call) {
    const Process& process = trace.processes[call.process];
    const CallRef last{call.process, process.calls.size() - 1};
    return process.exits_known && !trace.exit_ns(call) && trace.fingerprint(last).op == Op::finalize;
}

std::vector<Step> with_waits(Plan& plan, const Trace& trace, const std::vector<Step>& calls) {
    std::vector<Step> script;
    std::multimap<int64_t, Step> pending;
    const auto wait_until = [&](int64_t time_ns) {
        for (; !pending.empty() && pending.begin()->first <= time_ns; pending.erase(pending.begin())) {
            script.push_back(pending.begin()->second);
        }
    };
    for (const Step step : calls) {
        Call& call = plan.collectives[step.collective].calls[step.call];
        wait_until(trace.enter_ns(call.origin));
        script.push_back(step);
        if (!needs_wait(plan.arguments[call.passed].form)) continue;
        call.never_waits = leaks_request(trace, call.origin);
        const int64_t unknown_ns = trace.processes[call.origin.process].exits_known ? INT64_MAX : INT64_MIN;
        if (!call.never_waits) {
            pending.emplace(trace.exit_ns(call.origin).value_or(unknown_ns), Step{step.collective, step.call, true});
        }
    }
    wait_until(INT64_MAX);
    return script;
}

// Calls from several threads, or queued on streams, ran concurrently. The replay has one thread on each rank, so all
// ranks must make such calls in the same order.
bool ran_side_by_side(const Plan& plan, const Trace& trace, const std::vector<Step>& calls) {
    return std::ranges::any_of(calls, [&](Step step) {
        const CallRef origin = plan.call_of(step).origin;
        return is_queued(trace.fingerprint(origin)) ||
               trace.context(origin).thread != trace.context(plan.call_of(calls[0]).origin).thread;
    });
}

bool waits(const Plan& plan, const Call& call) {
    return call.happens() && needs_wait(plan.arguments[call.passed].form) && !call.never_waits;
}

bool has_conflict(const Plan& plan, const std::vector<SharedStep>& merged) {
    std::vector<bool> seen(plan.collectives.size());
    for (const SharedStep& step : merged) {
        const Fingerprint* const call = plan.any_arguments(plan.collectives[step.collective]);
        if (step.wait || call == nullptr || call->form != Form::blocking || call->op == Op::comm_free) continue;
        if (seen[step.collective]) return true;
        seen[step.collective] = true;
    }
    return false;
}

// Drops each Comm_free that reordering has put before another call on the same communicator.
void drop_early_frees(Plan& plan, std::vector<Step>& script) {
    std::vector<bool> used_later(plan.comms.size());
    for (size_t index = script.size(); index-- > 0;) {
        Collective& collective = plan.collectives[script[index].collective];
        Call& call = collective.calls[script[index].call];
        if (plan.arguments[call.passed].op == Op::comm_free && used_later[collective.comm]) call.passed = no_id;
        used_later[collective.comm] = true;
    }
}

// Rewrites these ranks' scripts, so that they make their calls in the order of the merged script.
void reorder(Plan& plan, const std::vector<SharedStep>& merged, const std::vector<int32_t>& ranks) {
    std::vector<bool> chosen(plan.ranks());
    for (const int32_t rank : ranks) {
        chosen[rank] = true;
        plan.scripts[rank].clear();
    }
    std::vector<bool> to_place(key_count(plan));
    for (const SharedStep& step : merged) to_place[key_of(step.collective, step.wait)] = true;
    for (const SharedStep& step : merged) {
        if (!to_place[key_of(step.collective, step.wait)]) continue;
        to_place[key_of(step.collective, step.wait)] = false;
        const bool waits_now = step.wait || !to_place[key_of(step.collective, /*wait=*/true)];
        const std::vector<Call>& calls = plan.collectives[step.collective].calls;
        for (uint32_t index = 0; index < calls.size(); ++index) {
            if (!calls[index].happens() || !chosen[calls[index].rank]) continue;
            std::vector<Step>& script = plan.scripts[calls[index].rank];
            if (!step.wait) script.push_back({step.collective, index, false});
            if (waits_now && waits(plan, calls[index])) script.push_back({step.collective, index, true});
        }
    }
    for (int32_t rank = 0; rank < plan.ranks(); ++rank) {
        if (chosen[rank]) drop_early_frees(plan, plan.scripts[rank]);
    }
}

void drop_dead_steps(Plan& plan) {
    for (std::vector<Step>& script : plan.scripts) {
        std::erase_if(script, [&](Step step) {
            return step.wait ? !waits(plan, plan.call_of(step)) : !plan.call_of(step).happens();
        });
    }
}

}  // namespace

void write_scripts(Draft& draft, const Trace& trace, const Scope& scope) {
    Plan& plan = draft.plan;
    plan.scripts.resize(plan.ranks());
    for (uint32_t id = 0; id < plan.collectives.size(); ++id) {
        const std::vector<Call>& calls = plan.collectives[id].calls;
        for (uint32_t index = 0; index < calls.size(); ++index) {
            if (calls[index].happens()) plan.scripts[calls[index].rank].push_back({id, index});
        }
    }
    const bool order_is_the_fault = scope.finding != nullptr && (scope.finding->kind == Kind::deadlock ||
                                                                 scope.finding->kind == Kind::possible_deadlock);
    for (int32_t rank = 0; rank < plan.ranks(); ++rank) {
        std::vector<Step>& script = plan.scripts[rank];
        std::ranges::sort(script, {}, [&](Step step) { return plan.call_of(step).origin; });
        if (!order_is_the_fault && ran_side_by_side(plan, trace, script)) draft.ranks_to_reorder.push_back(rank);
        script = with_waits(plan, trace, script);
    }
}

std::vector<SharedStep> merge_scripts(const Plan& plan) {
    std::vector<uint32_t> still_to_come(key_count(plan));
    for (const std::vector<Step>& script : plan.scripts) {
        for (const Step step : script) ++still_to_come[key_of(step.collective, step.wait)];
    }
    std::vector<size_t> positions(plan.scripts.size());
    std::map<size_t, std::vector<uint32_t>> arrived;
    std::set<size_t> complete;
    const auto go_on = [&](int32_t rank) {
        if (positions[rank] == plan.scripts[rank].size()) return;
        const Step step = plan.scripts[rank][positions[rank]++];
        const size_t key = key_of(step.collective, step.wait);
        arrived[key].push_back(step.call);
        if (--still_to_come[key] == 0) complete.insert(key);
    };
    for (int32_t rank = 0; rank < plan.ranks(); ++rank) go_on(rank);

    std::vector<SharedStep> merged;
    while (!arrived.empty()) {
        const auto crowd = [](const auto& entry) { return entry.second.size(); };
        const auto next =
            complete.empty() ? std::ranges::max_element(arrived, {}, crowd) : arrived.find(*complete.begin());
        complete.erase(next->first);
        SharedStep& step = merged.emplace_back();
        step = {static_cast<uint32_t>(next->first / 2), next->first % 2 == 1, std::move(next->second)};
        arrived.erase(next);
        std::ranges::sort(step.calls);
        for (const uint32_t call : step.calls) go_on(plan.collectives[step.collective].calls[call].rank);
    }
    return merged;
}

void settle_order(Draft& draft) {
    Plan& plan = draft.plan;
    drop_dead_steps(plan);
    const std::vector<SharedStep> merged = merge_scripts(plan);
    plan.orders_conflict = has_conflict(plan, merged);
    if (draft.ranks_to_reorder.empty()) return;
    reorder(plan, merged, draft.ranks_to_reorder);
    drop_dead_steps(plan);
    if (!plan.orders_conflict) return;
    plan.orders_conflict = has_conflict(plan, merge_scripts(plan));
    if (plan.fixed) {
        draft.change("All ranks make their calls in one order.");
    } else if (!plan.orders_conflict) {
        draft.note("Calls that ran side by side, on threads or streams, were made one after the other.");
    }
}

}  // namespace lockstep::replay
