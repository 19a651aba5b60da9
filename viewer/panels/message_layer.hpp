#pragma once

#include <string>
#include <vector>

#include "viewer/panels/lane_area.hpp"

namespace lockstep::viewer {

// The part of a Timeline's lane for blocking calls, or the thin one below it.
[[nodiscard]] Rect track_of(const Rect& lane, bool nonblocking);

// "for a message from rank 0 with tag 1, and 2 more"
[[nodiscard]] std::string awaited_text(const Wait& wait);

// Paints the waits for messages on a lane, and the one that its rank is still in. Returns the tooltip of the one under
// the pointer.
[[nodiscard]] std::string paint_blocked_waits(const Session& session, const LaneArea& area,
                                              const LaneArea::Placed& placed, float block_width);

// The Timeline's arrows, and the marks on the messages of findings. Where they crowd, only some are drawn.
class Arrows {
public:
    Arrows(Session& session, const LaneArea& area);

    void paint();
    // Returns false if the pointer is on none.
    bool handle_pointer();
    void paint_legend(Rect row) const;

private:
    struct Line {
        ImVec2 from, to;
        bool is_stub = false;  // the other end has no lane of its own in view
    };

    [[nodiscard]] const LaneArea::Placed* lane_of(ProcessId process) const;
    [[nodiscard]] ImVec2 point_of(const Posted& message, const LaneArea::Placed& placed) const;
    [[nodiscard]] Line line_of(const Exchange& exchange, const LaneArea::Placed& placed) const;
    void paint_some(const std::vector<Exchange>& exchanges, const LaneArea::Placed& placed);
    void paint_one(const Exchange& exchange, const LaneArea::Placed& placed, bool crowded);
    void paint_marks();
    void paint_selection() const;
    // Whether this line is the nearest to the pointer so far.
    bool is_nearest(const Line& line);

    Session& session_;
    const Run& run_;
    const LaneArea& area_;
    const Traffic* traffic_;
    std::vector<const LaneArea::Placed*> placed_;  // by lane; null for those out of view
    bool thinned_ = false;
    float least_distance_;
    const Exchange* hovered_ = nullptr;
    const MessageMark* hovered_mark_ = nullptr;
};

}  // namespace lockstep::viewer
