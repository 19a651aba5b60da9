#include <fmt/core.h>

#include "viewer/panels/panels.hpp"
#include "viewer/state/far_host.hpp"

namespace lockstep::viewer {
namespace {

void draw_job_state(const Session& session, Rect& row) {
    const Run& run = session.run();
    if (run.running) {
        paint_icon(row.cut_left(px(14)).centre(), Icon::dot, palette().good);
        row.cut_left(px(2));
        paint_next(row, "Live", palette().text, Font::small);
        const auto rate = static_cast<int64_t>(session.status().snapshot.pulse.calls_per_second);
        paint_next(row, grouped(rate) + " calls/s", palette().dim, Font::small, 16);
    } else if (!run.trace.source.empty()) {
        const std::vector<std::string>& notes = session.status().notes;
        const Rect start = row;
        paint_next(row, "Imported from " + run.trace.source, palette().dim, Font::small);
        if (!notes.empty()) paint_next(row, quantity(std::ssize(notes), "note"), palette().accent, Font::small, 16);
        if (!notes.empty() && touch("notes", start.between(start.left, row.left)).hovered) {
            std::string text = "About this import";
            for (const std::string& note : notes) text += "\n" + note;
            tooltip(text);
        }
    } else {
        paint_next(row, "Ended", palette().dim, Font::small, 16);
    }
}

}  // namespace

void draw_status_bar(App& app, Rect area) {
    fill(area.cut_top(px(1)), palette().border);
    Rect row = area.inset(px(10), 0);
    constexpr std::string_view hint = "Press ? for keys";
    paint_text(row.cut_right(text_width(hint, Font::small) + px(12)), hint, palette().faint, Font::small, Align::right);
    if (!far_host.empty()) {
        const std::string place = "On " + far_host;
        paint_text(row.cut_right(text_width(place, Font::small) + px(16)), place, palette().dim, Font::small,
                   Align::centre);
    }
    if (app.loaded()) {
        const Session& session = app.document()->session;
        draw_job_state(session, row);
        if (!session.status().task.empty()) paint_next(row, session.status().task + "…", palette().accent, Font::small);
        paint_next(row, session.filter_error(), palette().error, Font::small);
        paint_next(row, session.status().error, palette().error, Font::small);
    }
    paint_next(row, app.message, palette().text, Font::small);
}

void describe_state(const App& app) {
    using describe::state;
    state("theme", app.settings.dark ? "dark" : "light");
    state("typing", ImGui::GetIO().WantTextInput ? "yes" : "no");
    state("pointer", fmt::format("{:.0f},{:.0f}", ImGui::GetMousePos().x, ImGui::GetMousePos().y));
    state("button", ImGui::IsMouseDown(ImGuiMouseButton_Left) ? "down" : "up");
    if (!app.loaded()) return;
    const Session& session = app.document()->session;
    const Run& run = session.run();
    const Selection& selection = session.selection();
    const Axis& axis = (session.view == View::timeline ? session.timeline : session.aligned).axis;
    state("trace", session.title());
    state("filter", session.filter_text());
    state("busy", session.travelling()                   ? "Loading"
                  : app.document()->inspection.working() ? "Comparing"
                                                         : session.status().task);
    state("part", std::to_string(run.part.index + 1));
    state("parts", std::to_string(run.part.count));
    state("shown", std::to_string(run.calls_shown));
    state("view", view_names[static_cast<size_t>(session.view)]);
    state("calls", std::to_string(run.call_count));
    state("running", run.running ? "yes" : "no");
    state("finding", std::to_string(selection.finding));
    state("rank", selection.process == no_id ? "" : std::to_string(run.trace.processes[selection.process].rank));
    state("call", selection.call ? call_name(run.trace, selection.call) : "");
    state("first", fmt::format("{:.3f}", axis.first()));
    state("width", fmt::format("{:.3f}", axis.width()));
    state("playhead", std::to_string(session.playhead_ns - run.start_ns));
    state("playing", session.playing ? "yes" : "no");
    const ReplayOutcome* outcome = app.document()->replayer.outcome();
    state("replay", app.document()->replayer.task() != nullptr ? "running"
                    : outcome != nullptr                       ? replay::outcome_name(outcome->result.outcome)
                                                               : "");
}

}  // namespace lockstep::viewer
