// Under the toolbar of a long run: which part is shown, and the way to the others.
#include <cmath>

#include "model/text.hpp"
#include "viewer/panels/panels.hpp"

namespace lockstep::viewer {
namespace {

// All parts from left to right, with the shown one lit.
void draw_track(Session& session, const Rect& track) {
    const Part part = session.run().part;
    const float part_width = track.width() / static_cast<float>(part.count);
    const Rect bar = track.middle(px(8));
    describe::drawn("area", "parts", bar);
    fill(bar, palette().hovered, px(3));
    const float left = std::min(bar.left + part_width * static_cast<float>(part.index), bar.right - px(4));
    fill(bar.between(left, left + std::max(px(4), part_width)), palette().accent, px(3));

    const Touch mouse = touch("parts", track);
    if (!mouse.hovered) return;
    const float parts_before = std::max(0.0F, std::floor((ImGui::GetMousePos().x - bar.left) / part_width));
    const size_t index = std::min(part.count - 1, static_cast<size_t>(parts_before));
    tooltip("Part " + grouped(static_cast<int64_t>(index) + 1) + "\nClick to show it.");
    if (mouse.clicked) session.go_to_part(index);
}

}  // namespace

void draw_part_bar(Session& session, Rect area) {
    const Run& run = session.run();
    fill(Rect{area}.cut_bottom(px(1)), palette().border);
    Rect row = area.inset(px(8), 0);
    if (button_left(row, "Earlier", run.part.index > 0 ? Look::plain : Look::disabled)) session.step_part(-1);
    explain("The part before this one (<)");
    if (button_left(row, "Later", run.part.is_last() ? Look::disabled : Look::plain)) session.step_part(1);
    explain("The part after this one (>)");
    row.cut_left(px(6));
    if (row.width() > px(520)) draw_track(session, row.cut_right(row.width() * 0.3F));
    paint_next(row,
               "Part " + grouped(static_cast<int64_t>(run.part.index) + 1) + " of " +
                   grouped(static_cast<int64_t>(run.part.count)),
               palette().text, Font::bold, 12);
    paint_next(row,
               grouped(run.calls_shown) + " of " + quantity(run.call_count, "call") + ", from " +
                   duration_text(run.first_ns - run.start_ns) + " into the run",
               palette().dim);
}

}  // namespace lockstep::viewer
