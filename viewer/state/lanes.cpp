#include "viewer/state/lanes.hpp"

#include <algorithm>
#include <limits>
#include <unordered_map>

namespace lockstep::viewer {
namespace {

constexpr size_t most_pinned = 3;
constexpr int32_t ordinary = std::numeric_limits<int32_t>::max();

// Lower for those that a graver finding suspects.
int32_t oddness(const Run& run, const Sheet& sheet, ProcessId process) {
    if (run.blame[process] != 0) return run.blame[process];
    return sheet.rows[process].marks.empty() ? ordinary : ordinary - 1;
}

}  // namespace

Lanes::Lanes(const Run& run, const Sheet& sheet, bool fold, const std::set<ProcessId>& opened)
    : lane_of(sheet.rows.size(), no_id) {
    struct Entry {
        int32_t oddness;
        uint32_t group;
        ProcessId process;
    };
    std::vector<Entry> entries;
    std::unordered_map<uint64_t, uint32_t> groups;
    for (const ProcessId process : run.in_rank_order()) {
        if (!sheet.rows[process].shown) continue;
        const auto place = static_cast<uint32_t>(entries.size());
        const uint32_t group = fold ? groups.try_emplace(sheet.rows[process].behaviour, place).first->second : place;
        entries.push_back({oddness(run, sheet, process), group, process});
    }
    std::ranges::stable_sort(entries, {}, [](const Entry& entry) { return std::pair{entry.oddness, entry.group}; });

    for (const Entry& entry : entries) processes.push_back(entry.process);
    size_t odd_lanes = 0;
    for (uint32_t first = 0, end = 0; first < entries.size(); first = end) {
        while (end < entries.size() && entries[end].group == entries[first].group) ++end;
        const ProcessId leader = processes[first];
        if (end - first > 1 && opened.contains(leader)) {
            for (uint32_t each = first; each < end; ++each) all.push_back({each, 1, processes[each], leader});
        } else {
            all.push_back({first, end - first, leader});
            if (end - first > 1) all.back().folded_label = processes_text(run.trace, members(all.back()));
        }
        if (entries[first].oddness != ordinary) odd_lanes = all.size();
    }
    pinned = odd_lanes == all.size() ? 0 : std::min(odd_lanes, most_pinned);
    for (uint32_t lane = 0; lane < all.size(); ++lane) {
        for (const ProcessId process : members(all[lane])) lane_of[process] = lane;
    }
}

}  // namespace lockstep::viewer
