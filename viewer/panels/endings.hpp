#pragma once

#include "viewer/panels/lane_area.hpp"
#include "viewer/state/rank_place.hpp"

// The right end of a lane: where its rank stands outside the collectives, and how it ended.
namespace lockstep::viewer {

// Nothing for a rank that has finished, or that stands in a collective.
[[nodiscard]] std::optional<RankPlace> place_outside_calls(const Run& run, ProcessId process);
// For the Aligned view.
void paint_last_cell(const Run& run, ProcessId process, const Rect& rect, bool with_text);
// For the Timeline.
void paint_lane_end(const Session& session, const LaneArea& area, const LaneArea::Placed& placed);

}  // namespace lockstep::viewer
