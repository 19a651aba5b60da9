// The views' tabs, and the controls that the Aligned and Timeline views share.
#include "viewer/panels/panels.hpp"
#include "viewer/state/loop_layout.hpp"

namespace lockstep::viewer {
namespace {

void draw_comm_choice(Session& session, const Rect& place) {
    const std::vector<Comm>& comms = session.run().trace.comms;
    const auto name_of = [&](int index) {
        if (index == 0) return std::string{"All communicators"};
        return comms[index - 1].title() + " (" + std::to_string(comms[index - 1].size()) + ")";
    };
    const int current = session.only_comm() < comms.size() ? static_cast<int>(session.only_comm()) + 1 : 0;
    const int chosen = drop_down(place, "communicator", current, static_cast<int>(comms.size()) + 1, name_of);
    if (chosen >= 0) session.set_only_comm(chosen == 0 ? no_id : chosen - 1);
}

void draw_filter(App& app, const Rect& place) {
    Session& session = app.document()->session;
    std::string text = session.filter_text();
    if (text_field(place, "filter", text, "Filter (/)", app.take_focus(Focus::filter)).changed) {
        session.set_filter_text(text);
    }
    explain("Filter\nrank:0-3,7   comm:row   op:bcast   site:halo.c:88   label:loss\nA plain word matches any name.");
    if (!session.filter_error().empty()) outline(place.middle(px(24)), palette().error, px(1), px(4));
}

}  // namespace

void draw_toolbar(App& app, Rect area) {
    Session& session = app.document()->session;
    const Run& run = session.run();
    fill(Rect{area}.cut_bottom(px(1)), palette().border);
    area.cut_left(px(2));
    area.cut_right(px(8));
    const bool hangs = std::ranges::any_of(run.crowds, [&](const Crowd& crowd) {
        return run.standing(crowd.processes.front()).blocked &&
               (!run.running || session.status().snapshot.pulse.standstill_ns > 0);
    });
    for (size_t index = 0; index < std::size(view_names); ++index) {
        const auto view = static_cast<View>(index);
        const Colour badge = view == View::hang && hangs ? palette().waiting : 0;
        if (tab(area, view_names[index], session.view == view, badge)) session.view = view;
    }
    if (session.view != View::aligned && session.view != View::timeline) return;

    // What does not fit a narrow window is still in the menus.
    area.cut_left(px(8));
    if (area.width() > px(400)) {
        if (button_right(area, "Fit")) session.axis().fit();
        explain(run.part.is_whole() ? "Show the whole run (f)" : "Show all of this part (f)");
        if (button_right(area, "Fold", session.folded() ? Look::chosen : Look::plain)) session.toggle_folding();
        explain("Ranks that behave alike share a lane (u)");
    }
    if (session.view == View::aligned && !session.sheet().landmarks->loops.empty() && area.width() > px(330)) {
        if (button_right(area, "Loops", session.loops().all_folded() ? Look::chosen : Look::plain))
            session.toggle_loops();
        explain("The repeats of a loop share a block (l)");
    }
    if (run.running && area.width() > px(200)) {
        if (button_right(area, "Follow", session.following ? Look::chosen : Look::plain)) {
            session.following ? void(session.following = false) : session.go_to_end();
        }
        explain("Keep the newest calls in view (End)");
    }
    if (area.width() > px(270)) {
        draw_comm_choice(session, area.cut_right(px(166)));
        area.cut_right(px(6));
    }
    if (area.width() > px(20)) draw_filter(app, area.cut_right(px(320)));
}

}  // namespace lockstep::viewer
