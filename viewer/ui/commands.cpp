#include "viewer/ui/commands.hpp"

#include <imgui.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "analysis/next_steps.hpp"
#include "analysis/report.hpp"
#include "viewer/state/call_values.hpp"
#include "viewer/state/exporter.hpp"
#include "viewer/state/loop_layout.hpp"
#include "viewer/state/run_pair.hpp"
#include "viewer/state/suppressing.hpp"

namespace lockstep::viewer {
namespace {

Session& session(App& app) { return app.document()->session; }

Axis& axis(App& app) { return session(app).axis(); }

// Zooms around the selection if it is in view, else around the middle.
void zoom(App& app, double factor) {
    const Session& current = session(app);
    const Selection& selection = current.selection();
    double anchor = current.loops().position_of(selection.column) + 0.5;
    if (current.view == View::timeline && selection.call)
        anchor = static_cast<double>(current.run().enter_ns(selection.call));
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

void show_view(App& app, View view) {
    app.document()->enlarged = false;
    session(app).view = view;
}

void jump_in_values(App& app) {
    Document& document = *app.document();
    if (!document.inspection.offers(InspectorPage::values))
        return app.tell("The trace has no data of this. Record with --payload full, and for messages also --messages.");
    const bool shown = document.details == Details::inspector && document.inspector_page == InspectorPage::values;
    document.details = Details::inspector;
    document.inspector_page = InspectorPage::values;
    ValueView* const view = document.values->view();
    if (shown && view != nullptr && !view->jump()) app.tell("These values have no NaN, infinity or difference.");
}

void ask_where_to_export(App& app, const ExportFormat& format) {
    app.document()->exporter->format = format;
    app.show_dialog(Dialog::export_run);
}

void export_buffers(App& app) {
    const Trace& trace = session(app).run().trace;
    const CallRef call = session(app).selection().call;
    if (!app.document()->inspection.offers(InspectorPage::values) || !call || trace.context(call).comm == no_id)
        return app.tell("Select a call whose data was recorded with --payload full.");
    const std::string comm = std::to_string(trace.comms[trace.context(call).comm].number);
    ask_where_to_export(app, {"npy",
                              "Export the call's buffers into a new folder",
                              "-buffers",
                              {"--comm", comm, "--seq", std::to_string(trace.seq(call))}});
}

// Tells the user if there is none.
const Finding* selected_finding(App& app) {
    const Finding* finding = session(app).run().finding_in_verdict(session(app).selection().finding);
    if (finding == nullptr) app.tell("No finding is selected.");
    return finding;
}

void offer_to_suppress(App& app) {
    const Finding* finding = selected_finding(app);
    if (finding == nullptr) return;
    app.show_dialog(Dialog::suppress);
    app.dialog_text = rule_against(session(app).run().verdict.trace, *finding);
}

void show_statistics(App& app) {
    app.document()->enlarged = false;
    if (std::exchange(session(app).view, View::statistics) != View::statistics) return;
    turn(app.document()->statistics_page, StatisticsPage::communicator);
}

void cancel(App& app) {
    if (app.document() == nullptr) return;
    if (!app.loaded() || app.comparing()) return app.close();
    if (app.document()->exporter->cancel()) return;
    if (app.document()->replayer.task() != nullptr) return app.document()->replayer.cancel();
    if (std::exchange(app.document()->enlarged, false)) return;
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
    show_view(app, session(app).view == View::timeline ? View::timeline : View::aligned);
    app.focus = Focus::filter;
}

constexpr Command table[] = {
    {"File", "Open a trace or logs…", "Ctrl+O", [](App& app) { app.show_dialog(Dialog::open); }, false},
    {"File", "Close, or go back", "Ctrl+W", [](App& app) { app.close(); }, false},
    {"File", "Compare with another run…", "Ctrl+D", [](App& app) { app.show_dialog(Dialog::compare); }},
    {"File", "Export as a web page…", "",
     [](App& app) {
         ask_where_to_export(app, {"html", "Export as a web page", ".html"});
     }},
    {"File", "Export as OTF2…", "",
     [](App& app) {
         ask_where_to_export(app, {"otf2", "Export as OTF2, into a new folder", "-otf2"});
     }},
    {"File", "Export for Perfetto…", "",
     [](App& app) {
         ask_where_to_export(app, {"perfetto", "Export for Perfetto", ".json"});
     }},
    {"File", "Export as CSV…", "",
     [](App& app) {
         ask_where_to_export(app, {"csv", "Export as CSV", ".csv"});
     }},
    {"File", "Export this call's buffers for NumPy…", "", export_buffers},
    {"File", "Save picture…", "Ctrl+P", [](App& app) { app.show_dialog(Dialog::save_picture); }, false},
    {"File", "Copy the finding as text", "Ctrl+C c", copy_finding},
    {"File", "Suppress this finding…", "", offer_to_suppress},
    {"File", "Quit", "Ctrl+Q", [](App& app) { app.quitting = true; }, false},

    {"View", "Aligned", "1", [](App& app) { show_view(app, View::aligned); }},
    {"View", "Timeline", "2", [](App& app) { show_view(app, View::timeline); }},
    {"View", "Hang", "3", [](App& app) { show_view(app, View::hang); }},
    {"View", "Statistics, page by page", "4", show_statistics},
    {"View", "Playback", "5", [](App& app) { show_view(app, View::playback); }},
    {"View", "Stacks", "6", [](App& app) { show_view(app, View::stacks); }},
    {"View", "Inspector, page by page", "i", next_inspector_page},
    {"View", "Enlarge the Inspector", "z", [](App& app) { app.document()->enlarged ^= true; }},
    {"View", "First NaN or difference", "j", jump_in_values},
    {"View", "Filter", "/ Ctrl+F", find},
    {"View", "Next communicator", "]", [](App& app) { step_comm(app, 1); }},
    {"View", "Previous communicator", "[", [](App& app) { step_comm(app, -1); }},
    {"View", "Fold or unfold all lanes", "u", [](App& app) { session(app).toggle_folding(); }},
    {"View", "Fold or unfold this lane", "Enter", toggle_selected_lane},
    {"View", "Fold or open all loops", "l", [](App& app) { session(app).toggle_loops(); }},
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
         show_view(app, session(app).view == View::timeline ? View::timeline : View::playback);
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
    {"Run", "Copy the debug command", "D", copy_debug_command},
    {"Run", "Cancel, or clear", "Esc", cancel, false},

    {"Help", "Keys and mouse", "? F1", [](App& app) { app.show_dialog(Dialog::help); }, false},
};

bool has_key(const Command& command, std::string_view key) {
    return (" " + std::string{command.keys} + " ").find(" " + std::string{key} + " ") != std::string::npos;
}

// Two runs side by side have no use for most commands, and give some of their keys a meaning of their own.
void press_key_on(Contrast& contrast, std::string_view key) {
    constexpr std::pair<std::string_view, int64_t> moves[] = {{"Down", 1}, {"Up", -1}, {"PgDn", 10}, {"PgUp", -10}};
    for (const auto& [name, rows] : moves) {
        if (key == name) contrast.select(static_cast<int64_t>(contrast.selected_row) + rows);
    }
    if (key != "j" || !contrast.differing_row) return;
    contrast.select(static_cast<int64_t>(*contrast.differing_row));
    if (contrast.values && std::exchange(contrast.shows_values, true)) contrast.values->jump();
}

}  // namespace

std::span<const Command> commands() { return table; }

bool is_offered(const App& app, const Command& command) {
    return !command.needs_trace || (app.loaded() && !app.comparing());
}

void press_key(App& app, std::string_view key) {
    // On the start page, digits stand for the recent files.
    const size_t recent = key.size() == 1 ? key[0] - '1' : app.settings.recent.size();
    if (!app.loaded() && recent < app.settings.recent.size()) return app.open({app.settings.recent[recent]});
    for (const Command& command : table) {
        if (has_key(command, key) && is_offered(app, command)) return command.act(app);
    }
    if (app.comparing() && !app.document()->pair->working()) press_key_on(app.document()->pair->contrast(), key);
}

void copy_finding(App& app) {
    const Run& run = session(app).run();
    const Finding* finding = selected_finding(app);
    if (finding == nullptr) return;
    const ReportOptions options{.trace_path = session(app).paths().front()};
    ImGui::SetClipboardText(finding_text(run.verdict.trace, *finding, options).c_str());
    app.tell("Copied finding " + std::to_string(finding->id) + ".");
}

// Where no finding names a rank, it is the selected one.
void copy_debug_command(App& app) {
    const Run& run = session(app).run();
    const Selection& selection = session(app).selection();
    const Finding* const finding = run.finding_in_verdict(selection.finding);
    Finding subject = finding != nullptr ? *finding : Finding{};
    if (subject.suspects.empty() && subject.groups.empty()) {
        if (selection.process == no_id) return app.tell("Select a finding or a rank.");
        const Process& process = run.trace.processes[selection.process];
        subject = {.world = process.world, .suspects = {process.rank}};
    }
    // It is pasted into a shell, which may be in any folder.
    const std::string path = std::filesystem::absolute(session(app).paths().front()).lexically_normal();
    const std::optional<std::string> command = debug_command(run.verdict.trace, subject, path);
    if (!command) return app.tell("lockstep debug " + debug_obstacle(run.verdict.trace, subject) + ".");
    ImGui::SetClipboardText(command->c_str());
    app.tell("Copied: " + *command);
}

void start_replay(App& app, bool fixed) {
    app.document()->details = Details::replay;
    app.document()->replayer.start(session(app), fixed);
}

}  // namespace lockstep::viewer
