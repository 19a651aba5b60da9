#include "analysis/finding_places.hpp"

#include <algorithm>

#include "model/time_spent.hpp"

namespace lockstep {
namespace {

// Of the suspects, and again of the others.
constexpr size_t most_groups = 8;

}  // namespace

bool is_suspect(const Finding& finding, const RankGroup& group) {
    return !group.ranks.empty() && std::ranges::binary_search(finding.suspects, group.ranks.front());
}

FindingPlaces::FindingPlaces(const Excerpt& verdict) : verdict_{verdict} {
    for (ProcessId id = 0; id < verdict.trace.processes.size(); ++id) {
        const Process& process = verdict.trace.processes[id];
        processes_[{process.world, process.rank}] = id;
    }
}

ProcessId FindingPlaces::first_process(const Finding& finding, const std::vector<int32_t>& ranks) const {
    const auto found = ranks.empty() ? processes_.end() : processes_.find({finding.world, ranks.front()});
    return found == processes_.end() ? no_id : found->second;
}

Path FindingPlaces::start_of_delay(const Finding& finding) const {
    const ProcessId process = finding.kind == Kind::straggler ? first_process(finding, finding.suspects) : no_id;
    if (process == no_id || finding.site == no_id || !verdict_.trace.processes[process].time_spent) return {};
    TimeSpent::InStretch longest;
    for (const TimeSpent::InStretch& each : verdict_.trace.processes[process].time_spent->stretches) {
        if (each.stretch.to_site == finding.site && each.ns > longest.ns) longest = each;
    }
    return path_of(verdict_.trace, longest.stretch.from_site, longest.stretch.from_stack);
}

Path FindingPlaces::path_of_group(const Finding& finding, const RankGroup& group) const {
    const Trace& trace = verdict_.trace;
    if (!group.stack.empty()) {
        std::vector<const Site*> frames;
        for (const SiteId frame : group.stack) frames.push_back(&trace.sites[frame]);
        return path_of(nullptr, frames);
    }
    if (group.message) return path_of(trace, group.message->site, group.message->stack);
    if (group.call) return path_of(trace, group.call);
    // Where a rank stood in the end matters only if the finding speaks of it, as of a receive that it waits in.
    const ProcessId process = first_process(finding, group.ranks);
    if (process == no_id) return {};
    const Standing& standing = verdict_.analysis.waits[process];
    const Path path = path_of(trace, standing.site, standing.stack);
    return path.site && group.remark.find(path.site->location()) != std::string::npos ? path : Path{};
}

std::vector<FindingPlace> FindingPlaces::of(const Finding& finding) const {
    std::vector<FindingPlace> places;
    for (const bool suspects : {true, false}) {
        size_t taken = 0;
        for (const RankGroup& group : finding.groups) {
            if (is_suspect(finding, group) != suspects || ++taken > most_groups) continue;
            if (Path path = path_of_group(finding, group); path.site)
                places.push_back({&group, suspects, std::move(path)});
        }
    }
    const Path own = finding.site != no_id ? path_of(verdict_.trace, finding.site, no_id)
                     : finding.call        ? path_of(verdict_.trace, finding.call)
                                           : Path{};
    // The call may be one that the suspects missed.
    const bool at_fault =
        finding.site != no_id ||
        (finding.call && std::ranges::binary_search(finding.suspects, verdict_.trace.rank(finding.call)));
    for (const Path& path : {own, start_of_delay(finding)}) {
        const auto is_there = [&](const FindingPlace& place) {
            return place.path.site->line == path.site->line && place.path.site->file == path.site->file;
        };
        if (path.site && std::ranges::none_of(places, is_there))
            places.insert(places.begin(), {nullptr, at_fault, path});
    }
    return places;
}

}  // namespace lockstep
