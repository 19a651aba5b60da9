#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "viewer/state/sheet.hpp"

namespace lockstep::viewer {

// One line of the Aligned and Timeline views: a process, or several that behave alike.
struct RankLane {
    uint32_t first = 0;  // in Lanes::processes
    uint32_t count = 0;
    ProcessId process = no_id;      // the one that is drawn
    ProcessId opened_from = no_id;  // the first process of the folded lane that this one was taken out of
    std::string folded_label;       // "ranks 0-1,3-4095"; empty for a single process
};

struct Lanes {
    Lanes() = default;
    // `opened` names folded lanes, by their first process, that the user has taken apart.
    Lanes(const Run& run, const Sheet& sheet, bool fold, const std::set<ProcessId>& opened);

    std::vector<RankLane> all;  // the odd ones first
    size_t pinned = 0;          // how many stay on top while the rest scroll
    std::vector<ProcessId> processes;
    std::vector<uint32_t> lane_of;  // by ProcessId; no_id if it is filtered out

    [[nodiscard]] std::span<const ProcessId> members(const RankLane& lane) const {
        return std::span{processes}.subspan(lane.first, lane.count);
    }
};

}  // namespace lockstep::viewer
