#include "analysis/causality.hpp"

#include <algorithm>
#include <numeric>

#include "analysis/thresholds.hpp"
#include "analysis/unwinding.hpp"

namespace lockstep {
namespace {

enum class Order : uint8_t { unrelated, before, together, after };

// A call that is absent might have been meant for later, but not for after the process's end.
bool comes_before(const Mark& one, const Mark& other) {
    return one.index < other.index && (!one.absent || (other.index == no_id && !other.absent));
}

// By the order of the calls on a rank that has a part in both. Times could not tell that across hosts.
Order order_of(const Case& one, const Case& other) {
    const Finding& first = one.finding;
    const Finding& second = other.finding;
    if (first.comm == second.comm && first.column != no_id && second.column != no_id && first.kind != Kind::deadlock &&
        second.kind != Kind::deadlock) {
        return first.column < second.column    ? Order::before
               : first.column == second.column ? Order::together
                                               : Order::after;
    }
    bool before = false, after = false, together = false;
    auto theirs = other.marks.begin();
    for (const Mark& mine : one.marks) {
        while (theirs != other.marks.end() && theirs->process < mine.process) ++theirs;
        if (theirs == other.marks.end() || theirs->process != mine.process) continue;
        before |= comes_before(mine, *theirs);
        after |= comes_before(*theirs, mine);
        together |= mine.index == theirs->index;
    }
    if (before != after) return before ? Order::before : Order::after;
    return before || together ? Order::together : Order::unrelated;
}

// Of several faults in one call, the one nearest to the program's own mistake comes first.
enum class Depth : uint8_t { message, failure, arguments, order, symptom, death };

Depth depth_of(const Case& found) {
    const KindTraits& traits = traits_of(found.finding.kind);
    // A message lies before the call, or the end, that its marks name.
    if (std::holds_alternative<FaultyMessages>(found.particulars)) return Depth::message;
    if (found.finding.kind == Kind::rank_failed) return Depth::failure;
    if (traits.breaks_order) return Depth::order;
    if (found.fallout == Fallout::never) return Depth::arguments;
    return traits.ends_process ? Depth::death : Depth::symptom;
}

// Its check says that any such error could have caused it.
bool is_fallout_of(const Finding& cause, const Case& effect) {
    return effect.fallout == Fallout::on_its_ranks ||
           (effect.fallout == Fallout::on_its_comm && cause.comm == effect.finding.comm);
}

// Calls that are out of step meet the wrong partners.
bool is_out_of_step_after(const Finding& cause, const Finding& effect) {
    return traits_of(cause.kind).breaks_order && cause.comm == effect.comm;
}

// Every start of a persistent request repeats the fault of its initialisation.
bool starts_faulty_request(const Trace& trace, const Finding& cause, const Finding& effect) {
    if (effect.comm == no_id) return false;
    const Comm& request = trace.comms[effect.comm];
    return request.kind == CommKind::persistent_request && request.parent == cause.comm &&
           request.parent_seq == cause.seq;
}

// A rank that has gone astray once keeps doing so.
bool goes_astray_again(const Finding& cause, const Finding& effect) {
    return traits_of(effect.kind).breaks_order && std::ranges::any_of(effect.suspects, [&](int32_t rank) {
               return std::ranges::binary_search(cause.suspects, rank);
           });
}

// Garbage that was received turns into sizes, and a size that is wrong once is wrong again.
bool inherits_wrong_size(const Finding& cause, const Finding& effect) {
    const bool received_garbage = traits_of(cause.kind).breaks_order;
    const bool was_wrong_before = traits_of(cause.kind).computed_at_run_time && cause.suspects == effect.suspects;
    return traits_of(effect.kind).computed_at_run_time && (received_garbage || was_wrong_before);
}

// `order` is that of the cause, relative to the effect.
bool explains(const Trace& trace, const Finding& cause, const Case& effect, Order order) {
    const bool can_be_cause = cause.severity == Severity::error && !traits_of(cause.kind).explains_nothing;
    const bool came_in_time = order == Order::before || order == Order::together;
    if (!can_be_cause || !came_in_time) return false;
    if (is_fallout_of(cause, effect)) return true;
    const Finding& later = effect.finding;
    if (traits_of(later.kind).stands_alone) return false;
    return is_out_of_step_after(cause, later) || starts_faulty_request(trace, cause, later) ||
           goes_astray_again(cause, later) || (order == Order::before && inherits_wrong_size(cause, later));
}

// The cases are sorted by severity and time. This takes next the first of those that no other precedes.
std::vector<size_t> causal_order(const std::vector<std::vector<Order>>& orders, const std::vector<Case>& cases) {
    const auto precedes = [&](size_t one, size_t other) {
        return orders[one][other] == Order::before ||
               (orders[one][other] == Order::together && depth_of(cases[one]) < depth_of(cases[other]));
    };
    std::vector<size_t> left(cases.size()), ordered;
    std::iota(left.begin(), left.end(), 0);
    while (!left.empty()) {
        auto next = std::ranges::find_if(left, [&](size_t candidate) {
            return std::ranges::none_of(left, [&](size_t other) { return precedes(other, candidate); });
        });
        if (next == left.end()) next = left.begin();
        ordered.push_back(*next);
        left.erase(next);
    }
    return ordered;
}

bool has_untraced_calls(const Trace& trace, const Case& found) {
    return std::ranges::count(trace.gaps, GapKind::untraced, &Gap::kind) > 0 ||
           std::ranges::any_of(found.marks, [&](const Mark& mark) {
               return has_gap(trace.processes[mark.process], GapKind::untraced);
           });
}

// What untraced calls could explain is no verdict, only a consequence of the gap.
void excuse_by_gaps(const Trace& trace, std::vector<Case>& cases, std::vector<size_t>& causes) {
    const auto gap = std::ranges::find_if(cases, [](const Case& found) {
        return found.finding.kind == Kind::coverage_gap && found.finding.severity == Severity::warning;
    });
    for (size_t index = 0; index < cases.size() && gap != cases.end(); ++index) {
        if (!cases[index].in_doubt || !has_untraced_calls(trace, cases[index])) continue;
        cases[index].finding.severity = std::max(cases[index].finding.severity, Severity::warning);
        causes[index] = gap - cases.begin();
    }
}

// A process that is going down makes its calls, or fails to, out of turn.
void doubt_unwinding_calls(const Trace& trace, std::vector<Case>& cases) {
    std::vector<CallIndex> first_calls;
    for (ProcessId id = 0; id < trace.processes.size(); ++id) first_calls.push_back(first_unwinding_call(trace, id));
    const auto is_unwinding = [&](const Mark& mark) {
        return first_calls[mark.process] != no_id && mark.index >= first_calls[mark.process];
    };
    for (Case& found : cases) {
        const bool by_order = found.in_doubt || traits_of(found.finding.kind).breaks_order;
        if (by_order && std::ranges::any_of(found.marks, is_unwinding)) found.fallout = Fallout::on_its_ranks;
    }
}

// Whether a finding is the library's refusal to make one more communicator.
bool ran_out_of_comms(const Trace& trace, const Case& found) {
    const CallRef call = found.finding.call;
    const CallDetail* const detail = call ? trace.detail(call) : nullptr;
    const bool blames_arguments = detail && detail->error && detail->error->error_class != ErrorClass::other;
    if (found.finding.kind == Kind::died_in_call && call)
        return info(trace.fingerprint(call).op).family == Family::constructor && !blames_arguments;
    if (found.finding.kind != Kind::rank_failed) return false;
    // A binding turns the refusal into an exception.
    const ProcessId id = std::get<RankFailure>(found.particulars).processes.front();
    const CallRef last{id, std::min(first_unwinding_call(trace, id), trace.processes[id].calls.size()) - 1};
    return last && info(trace.fingerprint(last).op).family == Family::constructor && trace.detail(last) &&
           trace.detail(last)->error;
}

// A leak is legal until the library runs out. Then it is the error, and lies before all that its ranks did since.
void blame_leaks(const Trace& trace, std::vector<Case>& cases) {
    const auto refusal = std::ranges::find_if(cases, [&](const Case& found) { return ran_out_of_comms(trace, found); });
    for (Case& found : cases) {
        if (refusal == cases.end() || found.finding.kind != Kind::comm_leak) continue;
        found.finding.severity = Severity::error;
        std::get<CommLeak>(found.particulars).exhausted = true;
        for (const Mark& mark : refusal->marks)
            found.marks.push_back({mark.process, mark.index - (mark.index > 0 ? 1 : 0)});
    }
}

void keep_the_first(std::vector<Case>& cases) {
    std::ranges::stable_sort(cases, {}, [](const Case& found) {
        return std::pair{found.finding.severity, found.time_ns};
    });
    if (cases.size() <= threshold::most_findings) return;
    // Each severity keeps a share, so that many errors do not hide a gap in the trace.
    const size_t before = cases.size();
    size_t kept[3] = {};
    std::erase_if(cases, [&](const Case& found) {
        const size_t share =
            found.finding.severity == Severity::error ? threshold::most_findings : threshold::most_findings / 4;
        return ++kept[static_cast<size_t>(found.finding.severity)] > share;
    });
    if (cases.size() == before) return;
    cases.push_back(
        case_of_run({Kind::coverage_gap, Severity::note}, LeftOut{static_cast<int64_t>(before - cases.size())}));
}

}  // namespace

std::vector<Case> order_by_cause(const Trace& trace, std::vector<Case> cases) {
    doubt_unwinding_calls(trace, cases);
    blame_leaks(trace, cases);
    keep_the_first(cases);
    for (Case& found : cases) std::ranges::sort(found.marks, {}, &Mark::process);
    std::vector<std::vector<Order>> orders(cases.size(), std::vector<Order>(cases.size()));
    for (size_t one = 0; one < cases.size(); ++one) {
        for (size_t other = 0; other < cases.size(); ++other) {
            if (one != other) orders[one][other] = order_of(cases[one], cases[other]);
        }
    }
    constexpr size_t no_cause = SIZE_MAX;
    std::vector<size_t> causes(cases.size(), no_cause);
    excuse_by_gaps(trace, cases, causes);
    std::vector<size_t> ordered = causal_order(orders, cases);
    for (auto effect = ordered.begin(); effect != ordered.end(); ++effect) {
        const auto cause = std::find_if(ordered.begin(), effect, [&](size_t earlier) {
            // What a gap excuses is no error any more, but its fallout is still no finding of its own.
            const bool excused =
                causes[earlier] != no_cause && cases[earlier].in_doubt && cases[*effect].fallout != Fallout::never;
            return explains(trace, cases[earlier].finding, cases[*effect], orders[earlier][*effect]) ||
                   (excused && orders[earlier][*effect] != Order::unrelated);
        });
        if (cause != effect && causes[*effect] == no_cause)
            causes[*effect] = causes[*cause] == no_cause ? *cause : causes[*cause];
    }
    std::ranges::stable_sort(ordered, {}, [&](size_t index) {
        return std::pair{causes[index] != no_cause, cases[index].finding.severity};
    });
    for (size_t place = 0; place < ordered.size(); ++place)
        cases[ordered[place]].finding.id = static_cast<int32_t>(place + 1);
    std::vector<Case> result;
    for (const size_t index : ordered) {
        if (causes[index] != no_cause) cases[index].finding.follows = cases[causes[index]].finding.id;
        result.push_back(std::move(cases[index]));
    }
    return result;
}

}  // namespace lockstep
