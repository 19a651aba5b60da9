#include "replay/planner/order.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <tuple>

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

// One rank's script in the making: its calls and messages come in order, and their waits go in between.
class ScriptWriter {
public:
    ScriptWriter(Plan& plan, const Trace& trace) : plan_{plan}, trace_{trace} {}

    // Both lists are in the order of posting.
    std::vector<Step> write(std::span<const Step> calls, std::span<const Step> messages) && {
        for (const Step step : calls) {
            const CallRef origin = plan_.call_of(step).origin;
            const CallNumber number = trace_.processes[origin.process].number_of(origin.index);
            for (; !messages.empty() && next_call(messages.front()) <= number; messages = messages.subspan(1)) {
                add_message(messages.front());
            }
            wait_for_messages([&](MessageRef ref) { return (*trace_.messages)[ref].calls_before_end <= number; });
            add_call(step);
        }
        for (const Step step : messages) add_message(step);
        wait_for_messages([](MessageRef) { return true; });
        wait_for_calls(INT64_MAX);
        script_.insert(script_.end(), unended_.begin(), unended_.end());
        return std::move(script_);
    }

private:
    // When a message ended. Of those that end between the same two posts, a blocking one is the first.
    using End = std::tuple<MessageNumber, CallNumber, bool>;

    [[nodiscard]] CallNumber next_call(Step step) const {
        const MessageRef ref = plan_.call_of(step).message;
        return ref ? (*trace_.messages)[ref].next_call : INT64_MAX;
    }

    void wait_for_calls(int64_t until_ns) {
        for (; !calls_.empty() && calls_.begin()->first <= until_ns; calls_.erase(calls_.begin())) {
            script_.push_back(calls_.begin()->second);
        }
    }

    template <typename Predicate>
    void wait_for_messages(const Predicate& has_ended) {
        for (auto& pending : messages_) {
            while (!pending.empty() && has_ended(plan_.call_of(pending.begin()->second).message)) {
                script_.push_back(pending.begin()->second);
                pending.erase(pending.begin());
            }
        }
    }

    void add_call(Step step) {
        Call& call = plan_.collectives[step.collective].calls[step.call];
        wait_for_calls(trace_.enter_ns(call.origin));
        script_.push_back(step);
        if (!needs_wait(plan_.arguments[call.passed].form)) return;
        call.never_waits = leaks_request(trace_, call.origin);
        if (call.never_waits) return;
        const int64_t unknown_ns = trace_.processes[call.origin.process].exits_known ? INT64_MAX : INT64_MIN;
        const Step wait{step.collective, step.call, true};
        calls_.emplace(trace_.exit_ns(call.origin).value_or(unknown_ns), wait);
        if (call.made != no_id) made_ns_[call.made] = trace_.exit_ns(call.origin).value_or(unknown_ns);
    }

    void add_message(Step step) {
        const MessageRef ref = plan_.call_of(step).message;
        const Step wait{step.collective, step.call, true};
        if (!ref) {
            wait_for_calls(INT64_MAX);
            script_.push_back(step);
            return unended_.push_back(wait);
        }
        const Messages& all = *trace_.messages;
        const Message& message = all[ref];
        wait_for_messages([&](MessageRef other) {
            return other.log == ref.log ? all[other].messages_before_end <= all.number(ref)
                                        : all[other].exit_ns <= message.enter_ns;
        });
        wait_for_calls(message.enter_ns);
        // A message's time is rounded down, so it may seem to come before its communicator was ready.
        const auto made = made_ns_.find(plan_.collectives[step.collective].comm);
        if (made != made_ns_.end()) wait_for_calls(made->second);
        script_.push_back(step);
        if (message.exit_ns != no_time) {
            messages_[static_cast<size_t>(series_of(ref.log))].emplace(
                End{message.messages_before_end, message.calls_before_end, !plan_.call_of(step).envelope.was_blocking},
                wait);
        } else if (message.state == MessageState::open && !all.context(ref).arguments.only_enqueued) {
            unended_.push_back(wait);
        } else {
            // A stream waits for it at once, and of a released request nothing is known.
            script_.push_back(wait);
        }
    }

    Plan& plan_;
    const Trace& trace_;
    std::vector<Step> script_;
    // The waits to come, by when they ended.
    std::multimap<int64_t, Step> calls_;
    std::array<std::multimap<End, Step>, series_count> messages_;
    std::vector<Step> unended_;
    std::map<uint32_t, int64_t> made_ns_;  // by communicator, where a nonblocking call made it
};

// Each series keeps its order, and the times order the two. Messages that are not in the trace come last.
void sort_messages(const Plan& plan, const Trace& trace, std::vector<Step>& steps) {
    const auto ref_of = [&](Step step) { return plan.call_of(step).message; };
    std::ranges::stable_sort(steps, {}, ref_of);
    const auto end = std::ranges::find(steps, MessageRef{}, ref_of);
    const auto second =
        std::find_if(steps.begin(), end, [&](Step step) { return ref_of(step).log != ref_of(steps[0]).log; });
    std::inplace_merge(steps.begin(), second, end, [&](Step one, Step other) {
        const Message& left = (*trace.messages)[ref_of(one)];
        const Message& right = (*trace.messages)[ref_of(other)];
        return std::pair{left.next_call, left.enter_ns} < std::pair{right.next_call, right.enter_ns};
    });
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
        if (plan.collectives[step.collective].is_message) {
            const Step end{step.collective, step.calls[0], step.wait};
            if (const int32_t rank = plan.call_of(end).rank; chosen[rank]) plan.scripts[rank].push_back(end);
            continue;
        }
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
    std::vector<std::vector<Step>> messages(plan.ranks());
    for (uint32_t id = 0; id < plan.collectives.size(); ++id) {
        const std::vector<Call>& calls = plan.collectives[id].calls;
        std::vector<std::vector<Step>>& lists = plan.collectives[id].is_message ? messages : plan.scripts;
        for (uint32_t index = 0; index < calls.size(); ++index) {
            if (calls[index].happens()) lists[calls[index].rank].push_back({id, index});
        }
    }
    const bool order_is_the_fault = scope.finding != nullptr && (scope.finding->kind == Kind::deadlock ||
                                                                 scope.finding->kind == Kind::possible_deadlock);
    for (int32_t rank = 0; rank < plan.ranks(); ++rank) {
        std::vector<Step>& script = plan.scripts[rank];
        std::ranges::stable_sort(script, {}, [&](Step step) { return plan.call_of(step).origin; });
        if (!order_is_the_fault && ran_side_by_side(plan, trace, script)) draft.ranks_to_reorder.push_back(rank);
        sort_messages(plan, trace, messages[rank]);
        script = ScriptWriter{plan, trace}.write(script, messages[rank]);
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
    std::vector<SharedStep> merged;
    const auto go_on = [&](int32_t rank) {
        const std::vector<Step>& script = plan.scripts[rank];
        size_t& position = positions[rank];
        for (; position < script.size() && plan.is_message(script[position]); ++position) {
            merged.push_back({script[position].collective, script[position].wait, {script[position].call}});
        }
        if (position == script.size()) return;
        const Step step = script[position++];
        const size_t key = key_of(step.collective, step.wait);
        arrived[key].push_back(step.call);
        if (--still_to_come[key] == 0) complete.insert(key);
    };
    for (int32_t rank = 0; rank < plan.ranks(); ++rank) go_on(rank);

    while (!arrived.empty()) {
        const auto crowd = [](const auto& entry) { return entry.second.size(); };
        const auto next =
            complete.empty() ? std::ranges::max_element(arrived, {}, crowd) : arrived.find(*complete.begin());
        complete.erase(next->first);
        SharedStep step{static_cast<uint32_t>(next->first / 2), next->first % 2 == 1, std::move(next->second)};
        arrived.erase(next);
        std::ranges::sort(step.calls);
        merged.push_back(step);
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
