// The menus, and the panes that the other panels go in.
#include "viewer/panels/panels.hpp"
#include "viewer/ui/commands.hpp"

namespace lockstep::viewer {
namespace {

bool menu_item(int id, std::string_view label, std::string_view keys, bool enabled) {
    ListRow row = list_row(id, px(18), false);
    paint_text(row.rect.cut_right(text_width(keys, Font::small) + px(8)), keys, palette().faint, Font::small,
               Align::right);
    paint_text(row.rect, label, enabled ? palette().text : palette().faint);
    if (row.clicked && enabled) ImGui::CloseCurrentPopup();
    return row.clicked && enabled;
}

void draw_recent_files(App& app) {
    if (app.settings.recent.empty()) return;
    ImGui::Separator();
    paint_text(next_row(px(16)), "Recent", palette().faint, Font::small);
    for (size_t index = 0; index < app.settings.recent.size(); ++index) {
        const std::string path = app.settings.recent[index];
        if (menu_item(static_cast<int>(100 + index), path.substr(path.rfind('/') + 1), "", true)) app.open({path});
        explain(path);
    }
}

void draw_menus(App& app, Rect bar, bool close_menus) {
    fill(Rect{bar}.cut_bottom(px(1)), palette().border);
    bar = bar.inset(px(4), 0);
    for (const char* menu : {"File", "View", "Go", "Run", "Help"}) {
        const Rect place = bar.cut_left(button_width(menu)).middle(px(24));
        const bool another_is_open = ImGui::IsPopupOpen("", ImGuiPopupFlags_AnyPopupId) && !ImGui::IsPopupOpen(menu);
        if (button(place, menu, ImGui::IsPopupOpen(menu) ? Look::plain : Look::quiet) ||
            (another_is_open && place.contains(ImGui::GetMousePos()))) {
            ImGui::OpenPopup(menu);
        }
        ImGui::SetNextWindowPos({place.left, place.bottom});
        ImGui::SetNextWindowSize({px(290), 0});
        if (!ImGui::BeginPopup(menu)) continue;
        int id = 0;
        for (const Command& command : commands()) {
            const std::string_view first_key = command.keys.substr(0, command.keys.find(' '));
            if (command.menu == menu && menu_item(id++, command.label, first_key, is_offered(app, command)))
                command.act(app);
        }
        if (std::string_view{menu} == "File") draw_recent_files(app);
        if (close_menus) ImGui::CloseCurrentPopup();
        ImGui::EndPopup();
    }

    const std::string_view back = app.comparing() ? "Back to this run alone" : "Back to the recorded trace";
    if ((app.comparing() || app.can_go_back()) && button_right(bar, back, Look::chosen)) app.close();
    if (!app.loaded()) return;
    const Session& session = app.document()->session;
    const int64_t messages = session.run().message_count;
    const std::string size =
        quantity(session.run().rank_count, "rank") + " · " + quantity(session.run().call_count, "call") +
        (messages == 0 ? "" : " · " + grouped(messages) + (messages == 1 ? " send or receive" : " sends and receives"));
    bar.cut_right(px(8));
    paint_text(bar.cut_right(text_width(size) + px(12)), size, palette().dim, Font::body, Align::right);
    paint_text(bar, session.title(), palette().text, Font::bold, Align::right);
    const std::string& command = session.run().trace.command;
    const Rect title = Rect{bar}.cut_right(text_width(session.title(), Font::bold));
    if (touch("title", title).hovered) tooltip(session.paths().front() + (command.empty() ? "" : "\n" + command));
}

void draw_view(App& app, Rect area) {
    Session& session = app.document()->session;
    draw_toolbar(app, area.cut_top(px(34)));
    const bool is_of_whole_run = session.view == View::hang || session.view == View::stacks;
    if (!session.run().part.is_whole() && !is_of_whole_run) draw_part_bar(session, area.cut_top(px(32)));
    fill(area, palette().canvas);
    const Clip clip{area};
    switch (session.view) {
        case View::aligned: return draw_aligned(app, area);
        case View::timeline: return draw_timeline(app, area);
        case View::hang: return draw_hang(app, area);
        case View::statistics: return draw_statistics(app, area);
        case View::playback: return draw_playback(app, area);
        case View::stacks: return draw_stacks(app, area);
    }
}

void draw_details(App& app, Rect area) {
    Document& document = *app.document();
    const Session& session = document.session;
    Rect bar = area.cut_top(px(28));
    fill(Rect{bar}.cut_bottom(px(1)), palette().border);
    bar = bar.inset(px(2), 0);
    if (tab(bar, "Inspector", document.details == Details::inspector)) document.details = Details::inspector;
    const Colour busy = document.replayer.task() != nullptr ? palette().accent : 0;
    if (tab(bar, "Replay", document.details == Details::replay, busy)) document.details = Details::replay;
    if (button_right(bar, "Enlarge", document.enlarged ? Look::chosen : Look::quiet)) document.enlarged ^= true;
    explain("Give this panel the room of the view above (z)");
    bar.cut_left(px(14));
    if (const Selection& selection = session.selection(); selection.place) {
        const bool alive = is_alive(session.run().standing(selection.process).fate);
        const std::string rank = processes_text(session.run().trace, {&selection.process, 1});
        paint_next(bar, "Where " + rank + (alive ? " is" : " ended"), palette().text, Font::bold);
    } else if (selection.call) {
        paint_next(bar, call_name(session.run().trace, selection.call), palette().text, Font::bold);
        if (selection.is_range()) {
            const int64_t others = std::abs(int64_t{selection.column} - selection.anchor_column);
            paint_next(bar, "and " + quantity(others, "more column"), palette().dim);
        }
    } else if (selection.exchange) {
        paint_next(bar, exchange_title(*selection.exchange), palette().text, Font::bold);
    } else if (const Finding* const finding = session.selected_finding()) {
        paint_next(bar, capitalised(finding->title), palette().text, Font::bold);
    }
    document.inspection.update(session);
    const Clip clip{area};
    document.details == Details::inspector ? draw_inspector(app, area) : draw_replay(app, area);
}

void draw_panes(App& app, Rect area) {
    if (app.comparing()) return draw_two_runs(app, area);
    Settings& settings = app.settings;
    draw_banner(app, area.cut_top(banner_height(app.document()->session)));

    const float scale = px(100) / 100;
    const float widest = std::max(px(160), area.width() * 0.45F);
    Rect findings = area.cut_left(std::clamp(std::min(px(settings.findings_width), widest), px(160), widest));
    if (const float moved = divider("findings", findings.cut_right(px(5))); moved != 0) {
        settings.findings_width = std::clamp(findings.width() + px(5) + moved, px(160), widest) / scale;
    }
    draw_findings(app, findings);
    if (app.document()->enlarged) return draw_details(app, area);

    const float height = std::max(1.0F, area.height());
    Rect details = area.cut_bottom(std::clamp(settings.details_share, 0.08F, 0.75F) * height);
    if (const float moved = divider("details", details.cut_top(px(5))); moved != 0) {
        settings.details_share = std::clamp((details.height() + px(5) - moved) / height, 0.08F, 0.75F);
    }
    draw_view(app, area);
    // Last, since it may open another trace.
    draw_details(app, details);
}

}  // namespace

void draw_main_window(App& app, std::string_view key) {
    const bool menu_is_open = ImGui::IsPopupOpen("", ImGuiPopupFlags_AnyPopup);
    const bool in_dialog = app.dialog != Dialog::none;
    if (!key.empty() || ImGui::IsMouseClicked(ImGuiMouseButton_Left)) app.message.clear();
    if (!key.empty() && (!in_dialog || key == "Ctrl+Q") && !(menu_is_open && key == "Esc")) press_key(app, key);

    Rect area = Rect::at({0, 0}, ImGui::GetIO().DisplaySize);
    ImGui::SetNextWindowPos(area.min());
    ImGui::SetNextWindowSize(area.size());
    ImGui::Begin("main", nullptr,
                 ImGuiWindowFlags_NoDecoration | ImGuiWindowFlags_NoMove | ImGuiWindowFlags_NoScrollWithMouse |
                     ImGuiWindowFlags_NoBringToFrontOnFocus);
    ImGui::PushClipRect(area.min(), area.max(), false);
    draw_menus(app, area.cut_top(px(29)), !key.empty());
    const Rect status_bar = area.cut_bottom(px(24));
    app.loaded() ? draw_panes(app, area) : draw_start_page(app, area);
    draw_status_bar(app, status_bar);
    ImGui::PopClipRect();
    ImGui::End();

    if (app.dialog != Dialog::none) draw_dialog(app, in_dialog ? key : "");
    if (describe::enabled()) describe_state(app);
}

}  // namespace lockstep::viewer
