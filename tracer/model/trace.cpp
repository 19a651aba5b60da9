#include "model/trace.hpp"

#include <algorithm>

namespace lockstep {

CallRef Trace::add_call(ProcessId process, ContextId context, int64_t seq, int64_t enter_ns) {
    Process& caller = processes[process];
    const CallIndex index = caller.calls.append(context, enter_ns);
    const CallContext& shared = caller.contexts[context];
    if (shared.comm != no_id) {
        Member& member = comms[shared.comm].members[shared.member];
        (shared.nesting == Nesting::part ? member.parts : member.calls).append(index, seq);
    }
    return {process, index};
}

const Site* Trace::site(CallRef call) const {
    const SiteId id = context(call).site;
    return id == no_id ? nullptr : &sites[id];
}

const CallDetail* Trace::detail(CallRef call) const {
    const auto& details = processes[call.process].details;
    const auto found = details.find(call.index);
    return found == details.end() ? nullptr : &found->second;
}

bool Trace::followed(CallRef call) const {
    const CallDetail* const known = detail(call);
    return known != nullptr && known->returned_ns.has_value();
}

std::optional<int64_t> Trace::returned_ns(CallRef call) const {
    return followed(call) ? detail(call)->returned_ns : exit_ns(call);
}

std::optional<int64_t> Trace::step(CallRef call) const {
    const std::vector<StepRun>& runs = processes[call.process].step_runs;
    const auto next = std::ranges::upper_bound(runs, call.index, {}, &StepRun::first_call);
    return next == runs.begin() ? std::nullopt : std::prev(next)->step;
}

int64_t Trace::seq(CallRef call) const {
    const CallContext& shared = context(call);
    if (shared.comm == no_id) return no_seq;
    const Member& member = comms[shared.comm].members[shared.member];
    const Lane& lane = shared.nesting == Nesting::part ? member.parts : member.calls;
    const std::optional<uint32_t> position = lane.position_of_call(call.index);
    return position ? lane.seq_at(*position) : no_seq;
}

CallRef Trace::parent(CallRef call) const {
    const CallContext& part = context(call);
    if (part.nesting != Nesting::part) return {};
    while (call.index-- > 0) {
        const CallContext& earlier = context(call);
        if (earlier.nesting == Nesting::composite && earlier.thread == part.thread) return call;
    }
    return {};
}

int64_t Trace::call_count() const {
    int64_t total = 0;
    for (const Process& process : processes) total += process.calls.size() + process.calls_left_out;
    return total;
}

int32_t Trace::rank_count() const {
    int32_t largest = 0;
    for (const Process& process : processes) largest = std::max({largest, process.world_size, process.rank + 1});
    return largest;
}

bool Trace::running() const {
    return std::ranges::any_of(processes, [](const Process& each) { return each.ending.kind == EndKind::running; });
}

}  // namespace lockstep
