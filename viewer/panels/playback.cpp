// Where every rank stands at one moment of the run.
#include <fmt/core.h>

#include <array>
#include <cmath>

#include "model/path.hpp"
#include "model/text.hpp"
#include "viewer/panels/call_words.hpp"
#include "viewer/panels/endings.hpp"
#include "viewer/panels/message_layer.hpp"
#include "viewer/state/incident.hpp"
#include "viewer/state/moment.hpp"

namespace lockstep::viewer {
namespace {

Colour colour_of(Activity activity) {
    if (activity == Activity::waiting) return palette().waiting;
    if (activity == Activity::transferring) return palette().transfer;
    if (activity == Activity::blocked) return palette().blocked;
    return activity == Activity::working ? palette().faint : palette().hovered;
}

// Shape tells the states apart as well as colour.
void paint_state(const Rect& tile, Activity activity) {
    const float margin = std::floor(tile.width() / 3);
    if (activity == Activity::waiting) return fill(tile.inset(0, std::floor(tile.height() / 4)), colour_of(activity));
    if (activity == Activity::blocked) return fill(tile.inset(std::floor(tile.width() / 4), 0), colour_of(activity));
    fill(activity == Activity::working ? tile.inset(margin, margin) : tile, colour_of(activity));
}

// "in VecNorm at solver.c:36" and "Allreduce #135 on world"
struct MomentText {
    std::string where;
    std::string detail;
};

std::string at_line(const Site* site) { return site != nullptr ? " at " + site->location() : ""; }

MomentText text_of_call(const Trace& trace, CallRef call) {
    const std::string caption = caption_of(trace, call);
    const std::string& operation = operation_name(trace.fingerprint(call));
    const CommId comm = trace.context(call).comm;
    const std::string number =
        comm == no_id ? "" : fmt::format("#{} on {}", trace.seq(call), trace.comms[comm].title());
    return {(caption.empty() ? operation : caption) + at_line(path_of(trace, call).site),
            caption.empty() ? number : operation + " " + number};
}

// What a rank's stack showed after its last call.
std::string last_seen_text(const Session& session, const Moment& moment) {
    const Run& run = session.run();
    const std::optional<int64_t> silent_ns = silent_since_ns(session, moment.process);
    const bool is_after_all = moment.activity == Activity::ended || (silent_ns && session.playhead_ns >= *silent_ns);
    const std::optional<RankPlace> place = is_after_all ? place_outside_calls(run, moment.process) : std::nullopt;
    if (!place || place->sign() == RankPlace::Sign::last_call) return {};
    const Site* const site = place->site() != no_id ? &run.verdict.trace.sites[place->site()] : nullptr;
    return (place->sign() == RankPlace::Sign::failure ? "" : "last seen ") + first_clause(place->doing()) +
           at_line(site);
}

MomentText text_of(const Session& session, const Moment& moment) {
    const Run& run = session.run();
    const std::string seen = last_seen_text(session, moment);
    if (moment.activity == Activity::ended) {
        const std::string ending = ending_text(run.trace.processes[moment.process].ending);
        return seen.starts_with(ending) ? MomentText{seen, ""} : MomentText{ending, seen};
    }
    if (const Wait* const wait = moment.open_wait) {
        return {"in " + wait->function + at_line(path_of(run.verdict.trace, wait->site, wait->stack).site),
                awaited_text(*wait)};
    }
    MomentText text;
    if (const Blocked* const wait = moment.wait) {
        const std::optional<Site>& site = wait->place->site;
        text = {wait->place->function + at_line(site ? &*site : nullptr), wait->cause.text()};
    } else if (moment.call) {
        text = text_of_call(run.trace, moment.call);
    } else {
        return {run.part.index == 0 ? "before its first call" : "before its first call in this part", seen};
    }
    text.where.insert(0, moment.activity == Activity::working ? "after " : "in ");
    return seen.empty() ? text : MomentText{seen, text.where};
}

void explain_moment(const Session& session, const Moment& moment) {
    const Trace& trace = session.run().trace;
    const MomentText text = text_of(session, moment);
    const bool is_about_call = moment.call && moment.wait == nullptr && moment.open_wait == nullptr;
    tooltip(capitalised(processes_text(trace, {&moment.process, 1})) + " " + text.where + "\n" +
            (is_about_call ? call_name_and_site(trace, moment.call) : text.detail));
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

void select(Session& session, const Moment& moment) {
    const int64_t playhead_ns = session.playhead_ns;
    if (moment.wait != nullptr) {
        session.select_exchange({.own = moment.wait->cause});
    } else if (moment.call && moment.open_wait == nullptr && last_seen_text(session, moment).empty()) {
        session.select_call(moment.call, Reveal::jump);
    } else {
        session.select_standing(moment.process);
    }
    session.seek(playhead_ns);
}

void draw_row(Session& session, const Moment& moment, Rect row) {
    const Run& run = session.run();
    const std::string rank = processes_text(run.trace, {&moment.process, 1});
    describe::drawn("lane", rank, row);
    const Touch mouse = touch(rank, row);
    if (mouse.hovered || moment.process == session.selection().process) {
        fill(row.inset(-px(6), px(1)), mouse.hovered ? palette().raised : faded(palette().accent, 0.14F), px(4));
    }
    const Finding* blame = run.finding(run.blame[moment.process]);
    paint_text(row.cut_left(px(84)), rank, blame != nullptr ? viewer::colour_of(blame->severity) : palette().text,
               blame != nullptr ? Font::bold : Font::body);
    paint_state(row.cut_left(px(14)).middle(px(14)), moment.activity);
    row.cut_left(px(8));
    paint_text(row.cut_left(px(96)), activity_names[static_cast<size_t>(moment.activity)], palette().dim);
    paint_text(row.cut_left(px(84)), "for " + duration_text(session.playhead_ns - moment.since_ns), palette().dim);
    const MomentText text = text_of(session, moment);
    describe::drawn("moment", text.where, row);
    paint_next(row, text.where, palette().text, Font::body, 12);
    paint_text(row, text.detail, palette().dim, Font::small);
    if (mouse.hovered) explain_moment(session, moment);
    if (mouse.clicked) select(session, moment);
}

void draw_as_tiles(Session& session, const std::vector<Moment>& moments, Rect area) {
    const Run& run = session.run();
    std::array<int64_t, std::size(activity_names)> census{};
    for (const Moment& moment : moments) ++census[static_cast<size_t>(moment.activity)];
    Rect legend = area.cut_top(px(26));
    for (size_t index = 0; index < census.size(); ++index) {
        if (static_cast<Activity>(index) == Activity::blocked && run.message_count == 0) continue;
        paint_state(legend.cut_left(px(12)).middle(px(12)), static_cast<Activity>(index));
        legend.cut_left(px(6));
        paint_next(legend, grouped(census[index]) + " " + std::string{activity_names[index]}, palette().dim, Font::body,
                   18);
    }
    const auto selected = std::ranges::find(moments, session.selection().process, &Moment::process);
    const Rect row_of_selected = area.cut_bottom(px(26));
    if (selected != moments.end()) draw_row(session, *selected, row_of_selected);
    area = area.inset(0, px(3));
    if (area.empty()) return;

    float pitch = px(48);
    const auto per_row = [&] { return static_cast<size_t>(std::max(1.0F, area.width() / pitch)); };
    while (pitch > 1 && per_row() * static_cast<size_t>(area.height() / pitch) < moments.size()) pitch -= 1;
    const size_t columns = per_row();
    const float side = pitch - (pitch >= px(16) ? px(2) : pitch >= 3 ? 1 : 0);
    const Touch mouse = touch("tiles", area);
    describe::drawn("area", "tiles", area);
    for (size_t index = 0; index < moments.size(); ++index) {
        const ProcessId process = moments[index].process;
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
        explain_moment(session, moments[index]);
        if (mouse.clicked) select(session, moments[index]);
    }
}

}  // namespace

void draw_playback(App& app, Rect area) {
    Session& session = app.document()->session;
    const Run& run = session.run();
    if (run.call_count + run.message_count == 0) return paint_notice(area, "No calls to play", "");
    area = area.inset(px(14), px(4));
    draw_transport(session, area.cut_top(px(40)));

    const Cast cast{session};
    const std::vector<Moment> moments = moments_of(session, cast);
    if (moments.empty()) return paint_notice(area, "No rank passes the filter", "Esc clears it.");
    if (cast.stride > 1) {
        paint_text(
            area.cut_bottom(px(18)),
            fmt::format("One rank in {} is shown and counted, and the suspects. Filter by rank to see the others.",
                        cast.stride),
            palette().dim, Font::small);
    }
    const float row_height = std::min(px(34), std::floor(area.height() / static_cast<float>(moments.size())));
    if (row_height < px(22)) return draw_as_tiles(session, moments, area);
    for (const Moment& moment : moments) draw_row(session, moment, area.cut_top(row_height));
}

}  // namespace lockstep::viewer
