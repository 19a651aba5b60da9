// A program may have got past a wait only because MPI buffered the message, because it polled, or because another
// thread or a stream did the waiting. A replay has one thread and maybe another MPI. No call of it needs what a message
// brings, so such a wait can come later.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "replay/planner/draft.hpp"

namespace lockstep::replay {
namespace {

// Runs the scripts as if no call could end before all its ranks had posted it, and writes them anew.
class Rehearsal {
public:
    explicit Rehearsal(const Plan& plan)
        : plan_{plan}, unposted_(plan.collectives.size()), ranks_(plan.ranks()), ready_(plan.ranks()) {
        for (const std::vector<Step>& script : plan.scripts) {
            for (const Step step : script) unposted_[step.collective] += step.wait ? 0 : 1;
        }
        std::iota(ready_.begin(), ready_.end(), 0);
        while (!ready_.empty() || break_standstill()) {
            const int32_t rank = ready_.back();
            ready_.pop_back();
            run(rank);
        }
    }

    [[nodiscard]] int64_t waits_put_off() const { return waits_put_off_; }
    [[nodiscard]] std::vector<Step> take_script(int32_t rank) { return std::move(ranks_[rank].script); }

private:
    struct Rank {
        size_t position = 0;
        std::optional<Step> held;
        std::vector<Step> script;
    };

    // A faulty message must do what it did.
    [[nodiscard]] bool can_come_later(Step step) const {
        return step.wait && plan_.is_message(step) && !plan_.collectives[step.collective].fault;
    }

    [[nodiscard]] bool needs_the_others(Step step) const {
        const Call& call = plan_.call_of(step);
        const Fingerprint& arguments = plan_.arguments[call.passed];
        if (step.wait) return call.envelope.mode != SendMode::buffered;
        return !needs_wait(arguments.form) && arguments.op != Op::comm_free;
    }

    void run(int32_t id) {
        Rank& rank = ranks_[id];
        while (!rank.held && rank.position < plan_.scripts[id].size()) {
            const Step step = plan_.scripts[id][rank.position++];
            const bool is_held = needs_the_others(step) && unposted_[step.collective] > (step.wait ? 0 : 1);
            if (is_held) rank.held = step;
            if (!is_held || !can_come_later(step)) rank.script.push_back(step);
            if (!step.wait && --unposted_[step.collective] == 0) complete(step.collective);
        }
    }

    void complete(uint32_t collective) {
        if (const auto put_off = put_off_.extract(collective)) {
            ranks_[plan_.call_of(put_off.mapped()).rank].script.push_back(put_off.mapped());
        }
        for (const Call& call : plan_.collectives[collective].calls) {
            Rank& rank = ranks_[call.rank];
            if (!rank.held || rank.held->collective != collective) continue;
            if (can_come_later(*rank.held)) rank.script.push_back(*rank.held);
            release(call.rank);
        }
    }

    void release(int32_t rank) {
        ranks_[rank].held.reset();
        ready_.push_back(rank);
    }

    // Lets one rank go on: first one that waits for a send, as buffering would. False if none is held.
    bool break_standstill() {
        const auto urgency = [&](const Rank& rank) {
            return !rank.held ? 0 : !can_come_later(*rank.held) ? 1 : rank.held->call == receiving_end ? 2 : 3;
        };
        const auto rank = std::ranges::max_element(ranks_, {}, urgency);
        if (!rank->held) return false;
        if (can_come_later(*rank->held)) {
            put_off_.emplace(rank->held->collective, *rank->held);
            ++waits_put_off_;
        }
        release(static_cast<int32_t>(rank - ranks_.begin()));
        return true;
    }

    const Plan& plan_;
    std::vector<int32_t> unposted_;  // by collective
    std::vector<Rank> ranks_;
    std::vector<int32_t> ready_;
    std::map<uint32_t, Step> put_off_;  // by collective
    int64_t waits_put_off_ = 0;
};

// Every message was planned as nonblocking. One that blocked, and whose wait comes next, becomes one step again.
void join_blocking_ends(Draft& draft) {
    Plan& plan = draft.plan;
    std::map<uint32_t, uint32_t> blocking_forms;
    for (std::vector<Step>& script : plan.scripts) {
        for (size_t index = 1; index < script.size(); ++index) {
            const Step step = script[index - 1];
            Call& end = plan.collectives[step.collective].calls[step.call];
            if (!end.envelope.was_blocking || script[index].collective != step.collective ||
                script[index].call != step.call) {
                continue;
            }
            const auto [entry, is_new] = blocking_forms.try_emplace(end.passed, no_id);
            if (is_new) {
                Fingerprint arguments = plan.arguments[end.passed];
                arguments.form = Form::blocking;
                entry->second = draft.intern(std::move(arguments));
            }
            end.passed = entry->second;
        }
        std::erase_if(script, [&](Step step) {
            return step.wait && !needs_wait(plan.arguments[plan.call_of(step).passed].form);
        });
    }
}

}  // namespace

void settle_waits(Draft& draft) {
    Plan& plan = draft.plan;
    if (std::ranges::none_of(plan.collectives, &Collective::is_message)) return;
    Rehearsal rehearsal{plan};
    for (int32_t rank = 0; rank < plan.ranks(); ++rank) plan.scripts[rank] = rehearsal.take_script(rank);
    if (rehearsal.waits_put_off() > 0) {
        draft.note(
            fmt::format("Waits for messages that were put off, so that the order does not rely on buffering, "
                        "threads or streams: {}.",
                        rehearsal.waits_put_off()));
    }
    join_blocking_ends(draft);
}

}  // namespace lockstep::replay
