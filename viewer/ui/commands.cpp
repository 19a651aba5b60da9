#include "viewer/ui/commands.hpp"

#include <imgui.h>

#include <algorithm>
#include <utility>

#include "analysis/report.hpp"

namespace lockstep::viewer {
namespace {

Session& session(App& app) { return app.document()->session; }

Axis& axis(App& app) { return session(app).axis(); }

// Zooms around the selection if it is in view, else around the middle.
void zoom(App& app, double factor) {
    const Session& current = session(app);
    const Selection& selection = current.selection();
    double anchor = selection.column + 0.5;
    if (current.view == View::timeline) anchor = static_cast<double>(current.playhead_ns);
    Axis& shown = axis(app);
    if (!selection.call || anchor < shown.first() || anchor > shown.last()) anchor = shown.first() + shown.width() / 2;
    shown.zoom(factor, anchor);
}

void pan(App& app, double screens) {
    session(app).following = false;
    axis(app).pan(axis(app).width() * screens);
}

void step(App& app, int direction, bool extend) {
    Session& current = session(app);
    current.view == View::playback ? current.step_playhead(direction) : current.step_call(direction, extend);
}

void scale_text(App& app, float change) { app.settings.zoom = std::clamp(app.settings.zoom + change, 0.5F, 3.0F); }

void toggle_selected_lane(App& app) {
    Session& current = session(app);
    const ProcessId process = current.selection().process;
    if (process != no_id && current.lanes().lane_of[process] != no_id) {
        current.toggle_lane(current.lanes().all[current.lanes().lane_of[process]]);
    }
}

// Cycles from all communicators together through each one alone.
void step_comm(App& app, int direction) {
    const auto choices = static_cast<int64_t>(session(app).run().trace.comms.size()) + 1;
    const int64_t current = session(app).only_comm() == no_id ? 0 : session(app).only_comm() + 1;
    const int64_t next = (current + direction + choices) % choices;
    session(app).set_only_comm(next == 0 ? no_id : static_cast<CommId>(next - 1));
}

template <typename Page>
void turn(Page& page, Page last) {
    page = page == last ? Page{} : static_cast<Page>(static_cast<int>(page) + 1);
}

void next_inspector_page(App& app) {
    Document& document = *app.document();
    if (std::exchange(document.details, Details::inspector) != Details::inspector) return;
    InspectorPage& page = document.inspector_page;
    do {
        turn(page, InspectorPage::call);
    } while (!document.inspection.offers(page));
}

void show_statistics(App& app) {
    if (std::exchange(session(app).view, View::statistics) != View::statistics) return;
    turn(app.document()->statistics_page, StatisticsPage::communicator);
}

void cancel(App& app) {
    if (app.document() == nullptr) return;
    if (!app.loaded()) return app.close();
    if (app.document()->replayer.task() != nullptr) return app.document()->replayer.cancel();
    if (!session(app).filter_text().empty()) return session(app).set_filter_text("");
    session(app).clear_selection();
}

void edit_arguments(App& app) {
    app.document()->details = Details::replay;
    app.focus = Focus::replay_edits;
}

void next_replay_scope(App& app) {
    app.document()->details = Details::replay;
    Replayer& replayer = app.document()->replayer;
    replayer.wanted_scope = replayer.scope(session(app));
    do {
        turn(replayer.wanted_scope, ReplayScope::all_shown);
    } while (!Replayer::allows(session(app), replayer.wanted_scope));
}

void next_replayed_rank(App& app) {
    Document& document = *app.document();
    const ReplayOutcome* outcome = document.replayer.outcome();
    if (outcome == nullptr || outcome->result.ranks.empty()) return;
    document.details = Details::replay;
    document.replayed_rank = (document.replayed_rank.value_or(0) + 1) % outcome->result.ranks.size();
}

void find(App& app) {
    if (session(app).view != View::timeline) session(app).view = View::aligned;
    app.focus = Focus::filter;
}

constexpr Command table[] = {
    {"File", "Open a trace or logs…", "Ctrl+O", [](App& app) { app.show_dialog(Dialog::open); }, false},
    {"File", "Close, or go back", "Ctrl+W", [](App& app) { app.close(); }, false},
    {"File", "Copy the finding as text", "Ctrl+C c", copy_finding},
    {"File", "Quit", "Ctrl+Q", [](App& app) { app.quitting = true; }, false},

    {"View", "Aligned", "1", [](App& app) { session(app).view = View::aligned; }},
    {"View", "Timeline", "2", [](App& app) { session(app).view = View::timeline; }},
    {"View", "Hang", "3", [](App& app) { session(app).view = View::hang; }},
    {"View", "Statistics, page by page", "4", show_statistics},
    {"View", "Playback", "5", [](App& app) { session(app).view = View::playback; }},
    {"View", "Inspector, page by page", "i", next_inspector_page},
    {"View", "Filter", "/ Ctrl+F", find},
    {"View", "Next communicator", "]", [](App& app) { step_comm(app, 1); }},
    {"View", "Previous communicator", "[", [](App& app) { step_comm(app, -1); }},
    {"View", "Fold or unfold all lanes", "u", [](App& app) { session(app).toggle_folding(); }},
    {"View", "Fold or unfold this lane", "Enter", toggle_selected_lane},
    {"View", "Findings that only follow", "m", [](App& app) { session(app).show_consequences ^= true; }},
    {"View", "Dark or light", "t", [](App& app) { app.settings.dark = !app.settings.dark; }, false},
    {"View", "Larger text", "Ctrl++ Ctrl+=", [](App& app) { scale_text(app, 0.125F); }, false},
    {"View", "Smaller text", "Ctrl+-", [](App& app) { scale_text(app, -0.125F); }, false},

    {"Go", "Next finding", "n", [](App& app) { session(app).step_finding(1); }},
    {"Go", "Previous finding", "p N", [](App& app) { session(app).step_finding(-1); }},
    {"Go", "Sequence number…", "g Ctrl+G", [](App& app) { app.show_dialog(Dialog::go_to); }},
    {"Go", "Next call", "Right", [](App& app) { step(app, 1, false); }},
    {"Go", "Previous call", "Left", [](App& app) { step(app, -1, false); }},
    {"Go", "Extend the range right", "Shift+Right", [](App& app) { step(app, 1, true); }},
    {"Go", "Extend the range left", "Shift+Left", [](App& app) { step(app, -1, true); }},
    {"Go", "Lane below", "Down", [](App& app) { session(app).step_lane(1); }},
    {"Go", "Lane above", "Up", [](App& app) { session(app).step_lane(-1); }},
    {"Go", "Ten lanes below", "PgDn", [](App& app) { session(app).step_lane(10); }},
    {"Go", "Ten lanes above", "PgUp", [](App& app) { session(app).step_lane(-10); }},
    {"Go", "Zoom in", "w + =", [](App& app) { zoom(app, 1.6); }},
    {"Go", "Zoom out", "s -", [](App& app) { zoom(app, 1 / 1.6); }},
    {"Go", "Pan left", "a", [](App& app) { pan(app, -0.25); }},
    {"Go", "Pan right", "d", [](App& app) { pan(app, 0.25); }},
    {"Go", "Fit the run, or its part", "f", [](App& app) { axis(app).fit(); }},
    {"Go", "Earlier part of a long run", "<", [](App& app) { session(app).step_part(-1); }},
    {"Go", "Later part of a long run", ">", [](App& app) { session(app).step_part(1); }},
    {"Go", "Start", "Home", [](App& app) { session(app).go_to_start(); }},
    {"Go", "End, and follow the job", "End", [](App& app) { session(app).go_to_end(); }},

    {"Run", "Play or pause", "Space",
     [](App& app) {
         if (session(app).view != View::timeline) session(app).view = View::playback;
         session(app).toggle_playing();
     }},
    {"Run", "Play faster", ".", [](App& app) { session(app).change_speed(2); }},
    {"Run", "Play slower", ",", [](App& app) { session(app).change_speed(0.5); }},
    {"Run", "Replay", "r", [](App& app) { start_replay(app, false); }},
    {"Run", "Replay fixed", "R", [](App& app) { start_replay(app, true); }},
    {"Run", "Finding, calls or all shown", "x", next_replay_scope},
    {"Run", "The next rank's values", "v", next_replayed_rank},
    {"Run", "Edit the arguments", "e", edit_arguments},
    {"Run", "Open the replay's trace", "o", [](App& app) { app.open_replay_trace(); }},
    {"Run", "Save reproducer…", "Ctrl+S", [](App& app) { app.show_dialog(Dialog::save_reproducer); }},
    {"Run", "Cancel, or clear", "Esc", cancel, false},

    {"Help", "Keys and mouse", "? F1", [](App& app) { app.show_dialog(Dialog::help); }, false},
};

bool has_key(const Command& command, std::string_view key) {
    return (" " + std::string{command.keys} + " ").find(" " + std::string{key} + " ") != std::string::npos;
}

}  // namespace

std::span<const Command> commands() { return table; }

void press_key(App& app, std::string_view key) {
    // On the start page, digits stand for the recent files.
    const size_t recent = key.size() == 1 ? key[0] - '1' : app.settings.recent.size();
    if (!app.loaded() && recent < app.settings.recent.size()) return app.open({app.settings.recent[recent]});
    for (const Command& command : table) {
        if (has_key(command, key) && (app.loaded() || !command.needs_trace)) return command.act(app);
    }
}

void copy_finding(App& app) {
    const Run& run = session(app).run();
    const Finding* finding = run.finding_in_verdict(session(app).selection().finding);
    if (finding == nullptr) return app.tell("No finding is selected.");
    const ReportOptions options{.trace_path = session(app).paths().front()};
    ImGui::SetClipboardText(finding_text(run.verdict.trace, *finding, options).c_str());
    app.tell("Copied finding " + std::to_string(finding->id) + ".");
}

void start_replay(App& app, bool fixed) {
    app.document()->details = Details::replay;
    app.document()->replayer.start(session(app), fixed);
}

}  // namespace lockstep::viewer
