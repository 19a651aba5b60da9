#pragma once

#include "viewer/panels/lane_area.hpp"

// What stands above the Aligned view's lanes.
namespace lockstep::viewer {

// Each column's running number, and its communicator with its number there.
void paint_column_ruler(const Session& session, const LaneArea& area);
// Says what the second line is, since a communicator may be named after a line of code.
void paint_ruler_key(const LaneArea& area);
void paint_step_bands(const Session& session, const LaneArea& area, const Rect& band);

}  // namespace lockstep::viewer
