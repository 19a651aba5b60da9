// Waiting by rank and time. A straggler shows as the one row that does not wait.
#include <fmt/core.h>

#include <cmath>

#include "model/text.hpp"
#include "viewer/panels/panels.hpp"

namespace lockstep::viewer {
namespace {

// The scale goes from dark to light, so that colour-blind users can read it too.
Colour heat(float share) { return mix(palette().panel, palette().waiting, share); }

void paint_key(Rect& row, const HeatMap& map) {
    const std::string most = fmt::format("{:.3g}%", map.highest * 100);
    paint_text(row.cut_right(text_width(most, Font::small) + px(5)), most, palette().dim, Font::small, Align::right);
    const Rect ramp = row.cut_right(px(70)).middle(px(9));
    ImGui::GetWindowDrawList()->AddRectFilledMultiColor(ramp.min(), ramp.max(), heat(0), heat(1), heat(1), heat(0));
    row.cut_right(px(5));
    paint_text(row.cut_right(px(14)), "0", palette().dim, Font::small, Align::right);
}

}  // namespace

void draw_heat_map(Session& session, const HeatMap& map, Rect area) {
    const Run& run = session.run();
    area = area.inset(px(12), 0);
    Rect title = area.cut_top(px(34));
    paint_key(title, map);
    paint_text(title, run.part.is_whole() ? "Share of time spent waiting" : "Waiting in this part", palette().text,
               Font::bold);

    area.bottom = std::min(area.bottom, area.top + px(44) * static_cast<float>(map.bands) + px(22));
    const Rect labels = area.cut_left(text_width(std::to_string(run.rank_count), Font::small) + px(40));
    const Rect times = area.cut_bottom(px(22));
    const int64_t span_ns = run.last_ns - run.first_ns;
    const int64_t before_ns = run.first_ns - run.start_ns;
    paint_text(times, before_ns == 0 ? "0" : duration_text(before_ns), palette().dim, Font::small);
    paint_text(times, duration_text(before_ns + span_ns / 2), palette().dim, Font::small, Align::centre);
    paint_text(times, duration_text(before_ns + span_ns), palette().dim, Font::small, Align::right);
    if (area.empty()) return;

    const auto x_of = [&](uint32_t slice) { return area.left + std::round(area.width() * slice / HeatMap::slices); };
    const auto y_of = [&](uint32_t band) { return area.top + std::round(area.height() * band / map.bands); };
    const auto ranks_of = [&](uint32_t band) {
        const std::span<const ProcessId> rest = std::span{run.in_rank_order()}.subspan(band * map.ranks_per_band);
        return rest.first(std::min<size_t>(rest.size(), map.ranks_per_band));
    };
    const float gap = area.height() / static_cast<float>(map.bands) >= px(8) ? px(1) : 0;
    float labelled_to = 0;
    for (uint32_t band = 0; band < map.bands; ++band) {
        const Rect row{area.left, y_of(band), area.right, y_of(band + 1) - gap};
        for (uint32_t slice = 0; slice < HeatMap::slices; ++slice) {
            fill(row.between(x_of(slice), x_of(slice + 1)),
                 heat(map.highest > 0 ? map.at(band, slice) / map.highest : 0));
        }
        const Rect label = row.between(labels.left, labels.right - px(6)).middle(px(16));
        if (label.top < labelled_to) continue;
        paint_text(label, fmt::format("rank {}", run.trace.processes[ranks_of(band).front()].rank), palette().dim,
                   Font::small, Align::right);
        labelled_to = label.bottom + (gap > 0 ? 0 : px(12));
    }

    describe::drawn("area", "heat map", area);
    const Touch mouse = touch("heat map", area);
    const ImVec2 point = ImGui::GetMousePos();
    if (!mouse.hovered || !area.contains(point)) return;
    const auto band = std::min(map.bands - 1, static_cast<uint32_t>((point.y - area.top) / area.height() * map.bands));
    const double share = (point.x - area.left) / area.width();
    const auto slice = std::min(HeatMap::slices - 1, static_cast<uint32_t>(share * HeatMap::slices));
    const auto time_ns = static_cast<int64_t>(share * static_cast<double>(span_ns));
    tooltip(fmt::format("{}\nWaiting for {:.3g}% of the time around {}. Click to select the call.",
                        capitalised(processes_text(run.trace, ranks_of(band))), map.at(band, slice) * 100,
                        duration_text(before_ns + time_ns)));
    const ProcessId process = ranks_of(band).front();
    const CallIndex entered = run.calls_entered(process, run.first_ns + time_ns);
    if (mouse.clicked && entered > 0) session.select_call({process, entered - 1}, Reveal::jump);
}

}  // namespace lockstep::viewer
