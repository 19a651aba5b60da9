// Where every rank stands at one moment of the run.
#include <fmt/core.h>

#include <array>
#include <cmath>

#include "model/text.hpp"
#include "viewer/panels/panels.hpp"
#include "viewer/state/moment.hpp"

namespace lockstep::viewer {
namespace {

// Each rank's moment costs several cache misses, in every frame.
constexpr size_t most_tiles = 8192;

Colour colour_of(Activity activity) {
    if (activity == Activity::waiting) return palette().waiting;
    if (activity == Activity::transferring) return palette().transfer;
    return activity == Activity::working ? palette().faint : palette().raised;
}

// Shape tells the states apart as well as colour.
void paint_state(const Rect& tile, Activity activity) {
    const float margin = std::floor(tile.width() / 3);
    if (activity == Activity::waiting) return fill(tile.inset(0, std::floor(tile.height() / 4)), colour_of(activity));
    fill(activity == Activity::working ? tile.inset(margin, margin) : tile, colour_of(activity));
}

std::string moment_text(const Run& run, ProcessId process, const Moment& moment) {
    if (moment.activity == Activity::ended) return run.whereabouts(process);
    if (!moment.call) return run.part.index == 0 ? "before its first call" : "before its first call in this part";
    return (moment.activity == Activity::working ? "after " : "in ") + call_name_and_site(run.trace, moment.call);
}

void draw_scrubber(Session& session, const Rect& track) {
    const Run& run = session.run();
    const auto span = static_cast<double>(run.last_ns - run.first_ns);
    describe::drawn("area", "scrubber", track);
    if (touch("scrubber", track.inset(-px(6), 0)).held && ImGui::IsMousePosValid()) {
        session.seek(run.first_ns +
                     static_cast<int64_t>((ImGui::GetMousePos().x - track.left) / track.size().x * span));
        session.following = false;
    }
    const auto x_of = [&](int64_t time_ns) {
        return track.left +
               track.width() * static_cast<float>(std::max(0.0, static_cast<double>(time_ns - run.first_ns)) / span);
    };
    const Rect bar = track.middle(px(6));
    fill(bar, palette().hovered, px(3));
    fill(bar.between(bar.left, x_of(session.playhead_ns)), palette().accent, px(3));
    const std::vector<Finding>& findings = run.analysis.findings;
    for (const Finding& finding : std::span{findings}.first(std::min<size_t>(findings.size(), 200))) {
        if (!finding.call || finding.follows != 0 || finding.severity == Severity::note) continue;
        vertical_line(x_of(run.enter_ns(finding.call)), track.middle(px(22)), viewer::colour_of(finding.severity), 3);
    }
    paint_icon({x_of(session.playhead_ns), bar.centre().y}, Icon::dot, palette().text, 22);
}

void draw_transport(Session& session, Rect row) {
    const auto press = [&](std::string_view name, Icon icon, Look look, std::string_view hint) {
        const bool pressed = icon_button(row.cut_left(px(30)).middle(px(26)), name, icon, look);
        explain(hint);
        row.cut_left(px(4));
        return pressed;
    };
    if (press("Step back", Icon::previous, Look::plain, "The previous entry or exit (Left)")) session.step_playhead(-1);
    if (press(session.playing ? "Pause" : "Play", session.playing ? Icon::pause : Icon::play, Look::primary,
              "Play or pause (Space)")) {
        session.toggle_playing();
    }
    if (press("Step forward", Icon::next, Look::plain, "The next entry or exit (Right)")) session.step_playhead(1);

    if (button_right(row, "Faster")) session.change_speed(2);
    const double speed = session.playback_speed;
    paint_text(row.cut_right(px(56)), speed >= 1 ? fmt::format("{}×", speed) : fmt::format("1/{}×", 1 / speed),
               palette().dim, Font::body, Align::centre);
    row.cut_right(px(6));
    if (button_right(row, "Slower")) session.change_speed(0.5);
    const Run& run = session.run();
    paint_text(row.cut_left(px(150)),
               duration_text(session.playhead_ns - run.start_ns) + " of " + duration_text(run.last_ns - run.start_ns),
               palette().text, Font::body, Align::centre);
    if (row.width() > px(40)) draw_scrubber(session, row.inset(px(12), 0));
}

void select(Session& session, ProcessId process, const Moment& moment) {
    moment.call ? session.select_call(moment.call, Reveal::jump) : session.select_standing(process);
}

void draw_as_rows(Session& session, std::span<const ProcessId> processes, const std::vector<Moment>& moments,
                  Rect area) {
    const Run& run = session.run();
    const float height = std::min(px(34), std::floor(area.height() / static_cast<float>(processes.size())));
    for (size_t index = 0; index < processes.size(); ++index) {
        const ProcessId process = processes[index];
        const Moment& moment = moments[index];
        Rect row = area.cut_top(height);
        const std::string rank = processes_text(run.trace, {&process, 1});
        const Touch mouse = touch(rank, row);
        if (mouse.hovered || process == session.selection().process) {
            fill(row.inset(-px(6), px(1)), mouse.hovered ? palette().raised : faded(palette().accent, 0.14F), px(4));
        }
        const Finding* blame = run.finding(run.blame[process]);
        paint_text(row.cut_left(px(84)), rank, blame != nullptr ? viewer::colour_of(blame->severity) : palette().text,
                   blame != nullptr ? Font::bold : Font::body);
        paint_state(row.cut_left(px(14)).middle(px(14)), moment.activity);
        row.cut_left(px(8));
        paint_text(row.cut_left(px(104)), activity_names[static_cast<size_t>(moment.activity)], palette().dim);
        const Rect progress = row.cut_right(std::min(px(160), row.width() / 5));
        const CallIndex calls = std::max(1U, run.trace.processes[process].calls.size());
        progress_bar(progress, static_cast<double>(moment.calls_entered) / calls);
        row.cut_right(px(12));
        paint_text(row.cut_right(px(90)), "for " + duration_text(session.playhead_ns - moment.since_ns), palette().dim,
                   Font::body, Align::right);
        paint_text(row, moment_text(run, process, moment), palette().text);
        if (mouse.clicked) select(session, process, moment);
    }
}

void draw_as_tiles(Session& session, std::span<const ProcessId> processes, const std::vector<Moment>& moments,
                   Rect area) {
    const Run& run = session.run();
    std::array<int64_t, std::size(activity_names)> census{};
    for (const Moment& moment : moments) ++census[static_cast<size_t>(moment.activity)];
    Rect legend = area.cut_top(px(26));
    for (size_t index = 0; index < census.size(); ++index) {
        paint_state(legend.cut_left(px(12)).middle(px(12)), static_cast<Activity>(index));
        legend.cut_left(px(6));
        paint_next(legend, grouped(census[index]) + " " + std::string{activity_names[index]}, palette().dim, Font::body,
                   18);
    }
    if (area.empty()) return;

    float pitch = px(48);
    const auto per_row = [&] { return static_cast<size_t>(std::max(1.0F, area.width() / pitch)); };
    while (pitch > 1 && per_row() * static_cast<size_t>(area.height() / pitch) < processes.size()) pitch -= 1;
    const size_t columns = per_row();
    const float side = pitch - (pitch >= px(16) ? px(2) : pitch >= 3 ? 1 : 0);
    const Touch mouse = touch("tiles", area);
    describe::drawn("area", "tiles", area);
    for (size_t index = 0; index < processes.size(); ++index) {
        const ProcessId process = processes[index];
        const size_t row = index / columns;
        const Rect tile = Rect::at(
            {area.left + static_cast<float>(index % columns) * pitch, area.top + static_cast<float>(row) * pitch},
            {side, side});
        if (pitch >= px(12)) fill(tile, palette().panel);
        if (side >= px(30)) {
            Rect parts = tile.inset(0, px(2));
            paint_text(parts.cut_top(px(14)), std::to_string(run.trace.processes[process].rank), palette().dim,
                       Font::small, Align::centre);
            paint_state(parts.inset(std::floor((parts.width() - parts.height()) / 2), 0), moments[index].activity);
        } else {
            paint_state(tile, moments[index].activity);
        }
        if (run.blame[process] != 0 && session.lanes().pinned > 0 && pitch >= 3) {
            outline(tile.inset(-1, -1), viewer::colour_of(run.finding(run.blame[process])->severity), px(2));
        }
        if (process == session.selection().process) outline(tile.inset(-px(2), -px(2)), palette().text, px(1));
        if (!mouse.hovered || !tile.inset(-1, -1).contains(ImGui::GetMousePos())) continue;
        tooltip(capitalised(processes_text(run.trace, {&process, 1})) + "\n" +
                moment_text(run, process, moments[index]));
        if (mouse.clicked) select(session, process, moments[index]);
    }
}

}  // namespace

void draw_playback(App& app, Rect area) {
    Session& session = app.document()->session;
    const Run& run = session.run();
    if (run.call_count == 0) return paint_notice(area, "No calls to play", "");
    area = area.inset(px(14), px(4));
    draw_transport(session, area.cut_top(px(40)));

    std::vector<ProcessId> processes;
    std::vector<Moment> moments;
    moments.reserve(run.trace.processes.size());
    const size_t stride = (std::max<size_t>(session.lanes().processes.size(), 1) - 1) / most_tiles + 1;
    size_t passed = 0;
    for (const ProcessId process : run.in_rank_order()) {
        if (session.lanes().lane_of[process] == no_id) continue;
        const bool stands_out =
            process == session.selection().process || (run.blame[process] != 0 && session.lanes().pinned > 0);
        if (passed++ % stride != 0 && !stands_out) continue;
        processes.push_back(process);
        const CallIndex hint = moments.empty() ? 0 : moments.back().calls_entered;
        moments.push_back(moment_of(run, session.timing(), process, session.playhead_ns, hint));
    }
    if (processes.empty()) return paint_notice(area, "No rank passes the filter", "Esc clears it.");
    if (stride > 1) {
        paint_text(
            area.cut_bottom(px(18)),
            fmt::format("One rank in {} is shown and counted, and the suspects. Filter by rank to see the others.",
                        stride),
            palette().dim, Font::small);
    }
    const bool few = static_cast<float>(processes.size()) * px(22) <= area.height();
    few ? draw_as_rows(session, processes, moments, area) : draw_as_tiles(session, processes, moments, area);
}

}  // namespace lockstep::viewer
