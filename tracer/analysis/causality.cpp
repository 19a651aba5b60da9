#include "analysis/causality.hpp"

#include <algorithm>
#include <numeric>

#include "analysis/call_fields.hpp"

namespace lockstep {
namespace {

// Ordering compares every case with every other.
constexpr size_t most_cases = 200;

enum class Order : uint8_t { unrelated, before, together, after };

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
        before |= !mine.absent && mine.index < theirs->index;
        after |= !theirs->absent && theirs->index < mine.index;
        together |= mine.index == theirs->index;
    }
    if (before != after) return before ? Order::before : Order::after;
    return before || together ? Order::together : Order::unrelated;
}

// Of several faults in one call, those in its arguments explain the others.
int depth_of(const Case& found) {
    if (breaks_order(found.finding.kind)) return 1;
    if (found.fallout == Fallout::never) return 0;
    return found.finding.kind == Kind::died_in_call ? 3 : 2;
}

bool computed_at_run_time(Kind kind) { return kind == Kind::count_mismatch || kind == Kind::shape_mismatch; }

bool explains(const Trace& trace, const Case& cause, const Case& effect, Order order) {
    const Finding& first = cause.finding;
    const Finding& second = effect.finding;
    if (first.severity != Severity::error || first.kind == Kind::request_leak) return false;
    if (order != Order::before && order != Order::together) return false;
    if (effect.fallout == Fallout::on_its_ranks ||
        (effect.fallout == Fallout::on_its_comm && first.comm == second.comm))
        return true;
    if (second.kind == Kind::thread_race || second.kind == Kind::repaired) return false;
    if (breaks_order(first.kind) && first.comm == second.comm) return true;
    // Every start of a persistent request repeats the fault of its initialisation.
    const Comm* const comm = second.comm == no_id ? nullptr : &trace.comms[second.comm];
    if (comm && comm->kind == CommKind::persistent_request && comm->parent == first.comm &&
        comm->parent_seq == first.seq)
        return true;
    // A rank that has gone astray once keeps doing so.
    const bool same_rank = std::ranges::any_of(
        second.suspects, [&](int32_t rank) { return std::ranges::binary_search(first.suspects, rank); });
    if (breaks_order(second.kind)) return same_rank;
    // A size that is wrong once is wrong again, and garbage that was received turns into sizes.
    return computed_at_run_time(second.kind) && order == Order::before &&
           (breaks_order(first.kind) || (computed_at_run_time(first.kind) && first.suspects == second.suspects));
}

// Always the earliest of those that no other precedes.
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

void keep_the_first(std::vector<Case>& cases) {
    std::ranges::stable_sort(cases, {}, [](const Case& found) {
        return std::pair{found.finding.severity, found.time_ns};
    });
    if (cases.size() <= most_cases) return;
    // Each severity keeps a share, so that many errors do not hide a gap in the trace.
    const size_t before = cases.size();
    size_t kept[3] = {};
    std::erase_if(cases, [&](const Case& found) {
        const size_t share = found.finding.severity == Severity::error ? most_cases : most_cases / 4;
        return ++kept[static_cast<size_t>(found.finding.severity)] > share;
    });
    if (cases.size() == before) return;
    cases.push_back(case_titled(Kind::coverage_gap, Severity::note,
                                counted(static_cast<int64_t>(before - cases.size()), "later finding") + " left out"));
    cases.back().finding.message = "Only the earliest findings are listed.";
    cases.back().finding.help = "mend those first, and run again.";
}

}  // namespace

std::vector<Finding> order_by_cause(const Trace& trace, std::vector<Case> cases) {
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
            const bool excused =
                causes[earlier] != no_cause && cases[earlier].in_doubt && cases[*effect].fallout != Fallout::never;
            return explains(trace, cases[earlier], cases[*effect], orders[earlier][*effect]) ||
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
    std::vector<Finding> findings;
    for (const size_t index : ordered) {
        if (causes[index] != no_cause) cases[index].finding.follows = cases[causes[index]].finding.id;
        findings.push_back(std::move(cases[index].finding));
    }
    return findings;
}

}  // namespace lockstep
