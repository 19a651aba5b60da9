#include <unistd.h>

#include <charconv>
#include <utility>

#include "launch/suppression_files.hpp"
#include "model/error.hpp"
#include "viewer/panels/panels.hpp"
#include "viewer/state/exporter.hpp"
#include "viewer/state/far_host.hpp"
#include "viewer/state/run_pair.hpp"
#include "viewer/state/suppressing.hpp"
#include "viewer/ui/commands.hpp"

namespace lockstep::viewer {
namespace {

void draw_help_line(Rect& column, std::string_view keys, std::string_view label, float keys_width) {
    Rect row = column.cut_top(px(21));
    Rect caps = row.cut_left(px(keys_width));
    for (size_t start = 0; start < keys.size();) {
        const size_t end = std::min(keys.find(' ', start), keys.size());
        const std::string_view key = keys.substr(start, end - start);
        const Rect cap = caps.cut_left(std::max(px(18), text_width(key, Font::small) + px(10))).middle(px(18));
        fill(cap, palette().raised, px(3));
        paint_text(cap, key, palette().text, Font::small, Align::centre);
        caps.cut_left(px(3));
        start = end + 1;
    }
    paint_text(row, label, palette().dim);
}

void draw_help_group(Rect& column, std::string_view menu) {
    paint_text(column.cut_top(px(24)), menu, palette().text, Font::bold);
    for (const Command& command : commands()) {
        if (command.menu == menu && !command.keys.empty()) draw_help_line(column, command.keys, command.label, 106);
    }
    column.cut_top(px(8));
}

bool draw_help() {
    Overlay overlay{"Keys and mouse", 960, 690};
    const float width = overlay.content.width() / 3;
    Rect first = overlay.content.cut_left(width);
    Rect second = overlay.content.cut_left(width);
    Rect third = overlay.content;
    draw_help_group(first, "Go");
    draw_help_group(first, "File");
    draw_help_group(second, "View");
    paint_text(second.cut_top(px(24)), "Mouse", palette().text, Font::bold);
    draw_help_line(second, "Wheel", "Zoom at the pointer", 106);
    draw_help_line(second, "Shift+Wheel", "Scroll the lanes", 106);
    draw_help_line(second, "Drag", "Pan", 106);
    draw_help_line(second, "Click", "Select a call", 106);
    draw_help_line(second, "Shift+Click", "Select a range", 106);
    draw_help_group(third, "Run");
    paint_text(third.cut_top(px(24)), "Filter", palette().text, Font::bold);
    draw_help_line(third, "rank:0-3,7", "These ranks", 106);
    draw_help_line(third, "comm:row", "Communicator name", 106);
    draw_help_line(third, "op:bcast", "Operation", 106);
    draw_help_line(third, "site:halo.c:88", "File, line or function", 106);
    draw_help_line(third, "label:loss", "Label", 106);
    draw_help_line(third, "word", "Any of the last four", 106);
    return overlay.dismissed;
}

bool draw_go_to(App& app) {
    Overlay overlay{"Go to sequence number", 360, 126};
    const FieldEvent field = text_field(overlay.content.cut_top(px(30)), "sequence number", app.dialog_text, "38",
                                        app.take_focus(Focus::dialog));
    paint_text(overlay.content, app.dialog_error, palette().error);
    if (!field.entered || !app.loaded()) return overlay.dismissed;
    const std::string_view digits = std::string_view{app.dialog_text}.substr(app.dialog_text.starts_with('#') ? 1 : 0);
    int64_t seq = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), seq);
    const bool is_number = error == std::errc{} && end == digits.end();
    if (is_number && app.document()->session.go_to_seq(seq)) return true;
    app.dialog_error = is_number ? no_such_seq : "Type a number, such as 38.";
    app.focus = Focus::dialog;
    return false;
}

// Returns the name that was clicked, if any.
std::optional<std::string> draw_entries(const FilePicker& picker, const std::vector<const FilePicker::Entry*>& entries,
                                        const Rect& area, bool scroll) {
    fill(area, palette().canvas, px(5));
    const Region region{"entries", area};
    if (!picker.error().empty()) write(picker.error(), palette().error);
    const float pitch = px(19) + ImGui::GetStyle().ItemSpacing.y;
    if (scroll) ImGui::SetScrollY(static_cast<float>(picker.highlighted) * pitch - area.height() / 2);
    std::optional<std::string> clicked;
    ImGuiListClipper clipper;
    clipper.Begin(static_cast<int>(entries.size()), pitch);
    while (clipper.Step()) {
        for (int index = clipper.DisplayStart; index < clipper.DisplayEnd; ++index) {
            const FilePicker::Entry& entry = *entries[index];
            ListRow row = list_row(index, px(19), index == picker.highlighted);
            const ImVec2 icon = row.rect.cut_left(px(18)).centre();
            if (entry.is_folder) paint_icon(icon, Icon::folder, palette().faint);
            row.rect.cut_left(px(6));
            paint_text(row.rect, entry.name, entry.name.ends_with(".db") ? palette().accent : palette().text);
            if (row.clicked) clicked = entry.name;
        }
    }
    return clicked;
}

bool draw_suppress(App& app) {
    if (!app.loaded()) return true;
    const Session& session = app.document()->session;
    const std::string finding = "finding " + std::to_string(session.selection().finding);
    const std::string file = users_suppression_file();
    Overlay overlay{"Suppress " + finding, 760, 236};
    Rect& content = overlay.content;
    paint_text(content.cut_top(px(20)), "This rule is added to " + with_host(file), palette().text);
    const FieldEvent field = text_field(content.cut_top(px(34)), "rule", app.dialog_text, "KIND file=NAME:LINE",
                                        app.take_focus(Focus::dialog));
    for (const char* const line :
         {"It hides every finding of this kind whose stacks have all these frames, in all your jobs.",
          "So another fault at these lines, or in what they call, may be hidden too, and left out of the exit status.",
          "To undo that, delete the line from the file."})
        paint_text(content.cut_top(px(20)), line, palette().dim);
    Rect buttons = content.cut_bottom(px(26));
    paint_text(content, app.dialog_error, palette().error);
    const bool confirmed = button_right(buttons, "Suppress", Look::primary) || field.entered;
    if (button_right(buttons, "Cancel")) return true;
    if (!confirmed) return overlay.dismissed;
    try {
        suppress(session.run().verdict, session.selection().finding, app.dialog_text, file);
    } catch (const Error& error) {
        app.dialog_error = capitalised(error.what());
        app.focus = Focus::dialog;
        return false;
    }
    app.reopen();
    app.tell("Suppressed " + finding + " in " + with_host(file));
    return true;
}

// What a dialog asks for a path for.
struct Purpose {
    std::string_view title;
    std::string_view hint;
    std::string_view verb;
    void (*use)(App&, const std::string& path);
    bool needs_trace = true;

    [[nodiscard]] bool saves() const { return verb == "Save"; }
};

Purpose purpose_of(const App& app) {
    constexpr std::string_view any_path = "Type a name or a path";
    switch (app.dialog) {
        case Dialog::save_reproducer:
            return {"Save reproducer", "NAME.c or NAME.py", "Save", [](App& own, const std::string& path) {
                        own.document()->details = Details::replay;
                        own.document()->replayer.save_reproducer(own.document()->session, path);
                    }};
        case Dialog::export_run:
            return {app.loaded() ? app.document()->exporter->format.title : "", any_path, "Save",
                    [](App& own, const std::string& path) {
                        own.tell(own.document()->exporter->start(own.document()->session, path));
                    }};
        case Dialog::save_picture:
            return {"Save picture", "NAME.png", "Save",
                    [](App& own, const std::string& path) { own.picture_path = path; }, false};
        case Dialog::compare:
            return {"Compare with another trace or logs", any_path, "Compare", [](App& own, const std::string& path) {
                        own.document()->pair->start(own.document()->session.paths(), path);
                    }};
        default:
            return {"Open a trace or logs", any_path, "Open",
                    [](App& own, const std::string& path) { own.open({path}); }, false};
    }
}

// If not, the dialog says why.
bool may_save_as(App& app, const std::string& path) {
    if (app.dialog == Dialog::save_picture && !path.ends_with(".png")) {
        app.dialog_error = "The name must end in .png.";
    } else if (access(path.c_str(), F_OK) == 0 && std::exchange(app.dialog_text, path) != path) {
        app.dialog_error = "That file exists. Save again to replace it.";
    } else {
        return true;
    }
    return false;
}

bool draw_file_dialog(App& app, std::string_view key) {
    const Purpose purpose = purpose_of(app);
    const bool saving = purpose.saves();
    if (purpose.needs_trace && !app.loaded()) return true;
    Overlay overlay{purpose.title, 640, 480};
    FilePicker& picker = app.picker;
    Rect& content = overlay.content;
    paint_text(content.cut_top(px(20)), with_host(picker.folder()), palette().dim);
    const FieldEvent field =
        text_field(content.cut_top(px(34)), "path", picker.typed, purpose.hint, app.take_focus(Focus::dialog));
    const std::vector<const FilePicker::Entry*> entries = picker.matches();
    const int move = key == "Down" ? 1 : key == "Up" ? -1 : 0;
    picker.highlighted =
        field.changed ? -1 : std::clamp(picker.highlighted + move, -1, static_cast<int>(entries.size()) - 1);

    Rect buttons = content.cut_bottom(px(34));
    buttons.cut_top(px(8));
    const bool confirmed = button_right(buttons, purpose.verb, Look::primary) || field.entered || key == "Enter";
    if (button_right(buttons, "Cancel")) return true;
    const std::string_view of_folder =
        app.dialog == Dialog::open ? "Open all logs in this folder" : "All logs in this folder";
    if (!saving && (button_left(buttons, of_folder) || key == "Ctrl+Enter")) {
        purpose.use(app, picker.folder());
        return true;
    }
    paint_text(buttons, app.dialog_error, palette().warning);
    std::optional<std::string> name = draw_entries(picker, entries, content, move != 0);
    if (confirmed) name = picker.highlighted >= 0 ? entries[picker.highlighted]->name : picker.typed;
    if (!name) return overlay.dismissed;

    const std::string typed = picker.typed;
    const std::optional<std::string> path = picker.choose(*name);
    app.focus = Focus::dialog;
    if (!path && saving && *name != typed) picker.typed = typed;
    if (!path || (saving && !may_save_as(app, *path))) return false;
    purpose.use(app, *path);
    return true;
}

}  // namespace

void draw_dialog(App& app, std::string_view key) {
    bool done = key.ends_with("Esc");
    if (app.dialog == Dialog::help) {
        done = draw_help() || !key.empty();
    } else if (app.dialog == Dialog::suppress) {
        done |= draw_suppress(app);
    } else {
        done |= app.dialog == Dialog::go_to ? draw_go_to(app) : draw_file_dialog(app, key);
    }
    if (!done) return;
    app.dialog = Dialog::none;
    app.focus = Focus::none;
}

}  // namespace lockstep::viewer
