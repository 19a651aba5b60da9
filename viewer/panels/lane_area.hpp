#pragma once

#include <string>
#include <vector>

#include "viewer/panels/panels.hpp"

namespace lockstep::viewer {

// What the Aligned and Timeline views share: the lanes' names, scrolling, zooming, panning and the minimap's frame.
class LaneArea {
public:
    struct Placed {
        const RankLane& lane;
        const Row& row;
        Rect rect;
    };

    LaneArea(App& app, Rect area, Axis& axis);
    LaneArea(const LaneArea&) = delete;
    LaneArea& operator=(const LaneArea&) = delete;
    ~LaneArea();

    // Handles the mouse and paints the names. Call it once the axis has its limits.
    void lay_out(bool reveal_selected_lane);
    // Paints the visible stretch over what the view has put into the minimap.
    void frame_minimap() const;
    // Sets two calls apart that only look adjacent.
    void paint_omission(const Rect& rect, const Omission& omission) const;

    [[nodiscard]] float x_of(double position) const;
    [[nodiscard]] double position_at(float x) const { return axis_.first() + (x - plot.left) / pixels_per_unit(); }
    [[nodiscard]] double pixels_per_unit() const { return plot.size().x / axis_.width(); }
    [[nodiscard]] float minimap_x_of(double position) const;

    Rect corner, ruler, names, plot, minimap, legend;
    std::vector<Placed> lanes;
    const Placed* hovered = nullptr;
    bool clicked = false;

private:
    void handle_mouse();
    void handle_minimap();
    void handle_scrollbar(size_t rows);
    void paint_name(const Placed& placed);

    App& app_;
    Session& session_;
    Axis& axis_;
    Rect scrollbar_;
    float lane_height_ = 1;
    const RankLane* toggled_ = nullptr;
    bool plot_hovered_ = false;
};

// Visits at most one of the items in each `step` of [first, last). They are sorted by position.
template <typename Items, typename Position, typename Visit>
void visit_thinned(const Items& items, double first, double last, double step, const Position& position_of,
                   const Visit& visit) {
    const auto from = [&](auto start, double limit) {
        return std::partition_point(start, items.end(), [&](const auto& item) { return position_of(item) < limit; });
    };
    for (auto item = from(items.begin(), first); item != items.end() && position_of(*item) < last;) {
        visit(*item);
        const double next = position_of(*item) + step;
        if (++item != items.end() && position_of(*item) < next) item = from(item, next);
    }
}

// Returns false, and paints nothing, if there are calls to show.
bool paint_why_empty(const Session& session, const Rect& area);
[[nodiscard]] Colour colour_of(const Run& run, const Mark& mark);
// What the tooltip says of a lane's call, or of a hole in it.
[[nodiscard]] std::string call_tooltip(const Session& session, const RankLane& lane, CallRef call, const Mark* mark);

}  // namespace lockstep::viewer
