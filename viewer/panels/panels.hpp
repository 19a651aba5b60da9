#pragma once

#include <span>
#include <string_view>

#include "viewer/state/app.hpp"
#include "viewer/state/call_text.hpp"
#include "viewer/ui/widgets.hpp"

namespace lockstep::viewer {

// One whole frame. `key` is the shortcut pressed for it, if any.
void draw_main_window(App& app, std::string_view key);

void draw_start_page(App& app, Rect area);
void draw_dialog(App& app, std::string_view key);
void draw_status_bar(App& app, Rect area);
void describe_state(const App& app);

// These need a loaded trace.
[[nodiscard]] float banner_height(const Session& session);
void draw_banner(App& app, Rect area);
void draw_findings(App& app, Rect area);
void draw_toolbar(App& app, Rect area);
void draw_part_bar(Session& session, Rect area);
void draw_aligned(App& app, Rect area);
void draw_timeline(App& app, Rect area);
void draw_hang(App& app, Rect area);
void draw_stacks(App& app, Rect area);
void draw_statistics(App& app, Rect area);
void draw_heat_map(Session& session, const HeatMap& map, Rect area);
void draw_playback(App& app, Rect area);
void draw_inspector(App& app, Rect area);
// Cuts the room for the Inspector's pages off its area. The arguments, which need that width, keep the rest, if any.
[[nodiscard]] Rect cut_inspector_pages(App& app, Rect& area, float arguments_width);
void draw_inspector_pages(App& app, Rect area);
void draw_rank_place(App& app, Rect area);
void draw_source_lines(Document& document, std::span<const SourceLine> sources, Rect area);
void draw_replay(App& app, Rect area);
void draw_two_runs(App& app, Rect area);

}  // namespace lockstep::viewer
