// What the window shows while no trace is loaded: how to get one, the progress of opening one, or why that failed.
#include "viewer/panels/panels.hpp"

namespace lockstep::viewer {
namespace {

Rect centred_column(const Rect& area, float width, float height) {
    return area.inset(std::round(std::max(px(8), (area.width() - px(width)) / 2)), 0)
        .middle(std::min(px(height), area.height()));
}

void draw_progress(App& app, const Rect& area) {
    const Session& session = app.document()->session;
    Rect column = centred_column(area, 420, 124);
    paint_text(column.cut_top(px(30)), session.title(), palette().text, Font::title, Align::centre);
    paint_text(column.cut_top(px(28)), capitalised(session.status().task) + "…", palette().dim, Font::body,
               Align::centre);
    progress_bar(column.cut_top(px(24)), session.status().fraction);
    if (button(centred_column(column, 90, 26), "Cancel")) app.close();
}

void draw_command(std::string_view purpose, std::string_view command) {
    write(purpose, palette().dim);
    const Rect box = next_row(px(30));
    fill(box, palette().raised, px(5));
    paint_text(box.inset(px(10), 0), command, palette().text, Font::mono);
    ImGui::Dummy({0, px(2)});
}

void draw_failure(const Session& session) {
    Rect row = next_row(px(26));
    paint_icon(row.cut_left(px(18)).centre(), Icon::error, palette().error, 18);
    row.cut_left(px(8));
    paint_text(row, "Cannot open " + session.title(), palette().error, Font::title);
    write(session.status().error, palette().text);
}

void draw_recent_files(App& app) {
    if (app.settings.recent.empty()) return;
    heading("Recent (press its number)");
    for (size_t index = 0; index < app.settings.recent.size(); ++index) {
        const std::string path = app.settings.recent[index];
        ListRow row = list_row(static_cast<int>(index), px(19), false);
        paint_text(row.rect.cut_left(px(18)), std::to_string(index + 1), palette().faint);
        paint_next(row.rect, path.substr(path.rfind('/') + 1), palette().accent, Font::body, 12);
        paint_text(row.rect, path.substr(0, path.rfind('/')), palette().faint, Font::small);
        if (row.clicked) app.open({path});
    }
}

}  // namespace

void draw_start_page(App& app, Rect area) {
    fill(area, palette().canvas);
    const Document* document = app.document();
    if (document != nullptr && document->session.status().error.empty()) return draw_progress(app, area);

    const auto recent_rows = static_cast<float>(app.settings.recent.size());
    const Region region{"start", centred_column(area, 620, 420 + 24 * recent_rows)};
    if (document != nullptr) {
        draw_failure(document->session);
    } else {
        write("Lockstep", palette().text, Font::title);
        write("Finds the rank, call and line at which a parallel job's collectives diverged.", palette().dim);
    }
    ImGui::Dummy({0, px(8)});
    Rect row = next_row(px(28));
    const ImVec2 below = ImGui::GetCursorScreenPos();
    if (button_left(row, "Open a trace or logs…", Look::primary)) app.show_dialog(Dialog::open);
    paint_text(row, " or drop them on this window", palette().dim);
    ImGui::SetCursorScreenPos(below);
    ImGui::Dummy({0, px(8)});
    draw_command("Record a job, with no change to the program:", "lockstep run -o job.db -- mpirun -n 4 ./app");
    draw_command("Or follow it here while it runs:", "lockstep run --view -- torchrun --nproc-per-node 4 train.py");
    write("PyTorch's Flight Recorder dumps, its DETAIL logs and NCCL's logs open too.", palette().dim);
    draw_recent_files(app);
}

}  // namespace lockstep::viewer
