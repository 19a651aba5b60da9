#pragma once

#include <string>

#include "viewer/panels/lane_area.hpp"

namespace lockstep::viewer {

[[nodiscard]] bool has_device_times(const Session& session);
// Whether the GPU has reported neither the call's start nor its finish.
[[nodiscard]] bool is_still_queued(const Run& run, CallRef call);
// How long the call was queued, for a tooltip. Empty where that is not known.
[[nodiscard]] std::string queue_text(const Run& run, CallRef call);

// The box of a call that is still queued.
void paint_as_queued(const Rect& rect);
// Paints a strip under a lane's calls while some wait for their start. Returns the one under the pointer.
[[nodiscard]] CallRef paint_device_queue(const Run& run, const LaneArea& area, const LaneArea::Placed& placed,
                                         float block_width);
// Cuts its room off the row.
void paint_device_legend(Rect& row);

}  // namespace lockstep::viewer
