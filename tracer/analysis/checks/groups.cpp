// PyTorch names a group by how many were made before it. Ranks that make different groups connect the wrong peers.
#include <algorithm>

#include "analysis/checks/checks.hpp"
#include "analysis/made_groups.hpp"
#include "analysis/thresholds.hpp"

namespace lockstep {
namespace {

bool is_held_up(const Evidence& evidence, const GroupRequest& request) {
    return !request.failed.empty() || std::ranges::any_of(request.waiting, [&](ProcessId id) {
        return evidence.standing(id).for_ns >= threshold::shortest_standstill_ns;
    });
}

bool connects_ranks(const GroupRequest& request) {
    return request.members.size() > 1 && !request.calling_members.empty();
}

// Many programs let each rank make a group of just itself, and come to no harm.
bool does_harm(const Evidence& evidence, const MadeGroup& group) {
    const auto is_thwarted = [&](const GroupRequest& request) {
        return connects_ranks(request) &&
               (!request.straying_members.empty() || (request.absent_members.empty() && is_held_up(evidence, request)));
    };
    return group.requests.size() > 1 && (std::ranges::count_if(group.requests, connects_ranks) > 1 ||
                                         std::ranges::any_of(group.requests, is_thwarted));
}

// Only members made one group, and the rest went on to another line, where they wait for those members.
bool was_passed_over(const Evidence& evidence, const GroupRequest& own, const GroupRequest& later) {
    const auto place = [&](const GroupRequest& request) {
        return place_of(path_of(evidence.trace, request.example->site, request.example->stack));
    };
    return place(own) != place(later) && own.calling_members == own.callers && own.straying_members.empty() &&
           !later.straying_members.empty();
}

// Just before the call that follows the new_group.
Mark mark_of(const Evidence& evidence, ProcessId id, const Observation& made) {
    const Process& process = evidence.trace.processes[id];
    const int64_t index = process.numbers.empty() ? made.next_call : process.numbers.count_below(made.next_call);
    return {id, static_cast<CallIndex>(index)};
}

Case case_of_group(const Evidence& evidence, Kind kind, const MadeGroup& group, const GroupRequest& shown) {
    Case found = case_of_run({kind}, {});
    found.finding.world = evidence.trace.processes[shown.callers.front()].world;
    found.finding.op = "new_group";
    found.finding.site = shown.example->site;
    found.time_ns = shown.example->time_ns + evidence.analysis.clocks[shown.callers.front()].offset_ns;
    for (const GroupRequest& request : group.requests) {
        for (const ProcessId id : request.callers)
            found.marks.push_back(
                mark_of(evidence, id, *call_for_same_group(evidence.trace.processes[id], *shown.example)));
    }
    return found;
}

Case mismatch_in(const Evidence& evidence, MadeGroup group) {
    std::vector<GroupRequest>& requests = group.requests;
    std::ranges::stable_sort(requests, std::greater{}, [](const GroupRequest& each) { return each.callers.size(); });
    if (was_passed_over(evidence, requests[1], requests[0])) std::swap(requests[0], requests[1]);
    const bool skipped = was_passed_over(evidence, requests[0], requests[1]);
    const bool first_is_innocent = skipped || requests[0].callers.size() > requests[1].callers.size();
    std::vector<ProcessId> suspects;
    for (size_t index = first_is_innocent ? 1 : 0; index < requests.size(); ++index)
        suspects.insert(suspects.end(), requests[index].callers.begin(), requests[index].callers.end());
    Case found = case_of_group(evidence, Kind::group_mismatch, group, requests[first_is_innocent && !skipped ? 1 : 0]);
    found.finding.suspects = ranks_of(evidence.trace, suspects);
    found.particulars = DifferentGroups{std::move(group), skipped};
    return found;
}

// A member that is merely late is a stall, until the others give up.
std::optional<Case> absence_from(const Evidence& evidence, const MadeGroup& group, GroupRequest request) {
    if (!is_held_up(evidence, request)) return std::nullopt;
    const auto never_comes = [&](ProcessId id) {
        return evidence.standing(id).in_cycle || evidence.fate(id) == Fate::finished;
    };
    if (request.failed.empty() ? std::ranges::none_of(request.absent_members, never_comes)
                               : request.absent_members.empty())
        return std::nullopt;
    const bool went_elsewhere =
        request.failed.empty() || std::ranges::any_of(request.absent_members, [&](ProcessId id) {
            return evidence.standing(id).blocked || evidence.fate(id) == Fate::finished;
        });
    const Blame blame =
        went_elsewhere && request.callers.size() < request.absent_members.size() ? Blame::having : Blame::lacking;
    Case found =
        case_of_group(evidence, blame == Blame::having ? Kind::extra_call : Kind::missing_rank, group, request);
    found.finding.suspects =
        ranks_of(evidence.trace, blame == Blame::having ? request.callers : request.absent_members);
    for (const ProcessId id : request.absent_members)
        found.marks.push_back({id, evidence.blocking_collective(id).index, true});
    found.fallout = Fallout::on_its_ranks;
    found.particulars = AbsenceFromGroup{group.number, std::move(request)};
    return found;
}

std::optional<Case> first_fault_in(const Evidence& evidence, const std::vector<MadeGroup>& groups) {
    for (const MadeGroup& group : groups) {
        if (does_harm(evidence, group)) return mismatch_in(evidence, group);
        for (const GroupRequest& request : group.requests) {
            if (std::optional<Case> found = absence_from(evidence, group, request)) return found;
        }
    }
    return std::nullopt;
}

}  // namespace

// After one fault, the later groups all have the wrong names.
void check_groups(const Evidence& evidence, Casebook& book) {
    for (const std::vector<MadeGroup>& groups : unsettled_groups(evidence.trace)) {
        if (std::optional<Case> found = first_fault_in(evidence, groups)) book.add(std::move(*found));
    }
}

}  // namespace lockstep
