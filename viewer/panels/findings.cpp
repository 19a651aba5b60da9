#include "analysis/message_fields.hpp"
#include "analysis/next_steps.hpp"
#include "analysis/stack_groups.hpp"
#include "model/text.hpp"
#include "viewer/panels/panels.hpp"
#include "viewer/state/cause.hpp"
#include "viewer/ui/commands.hpp"

namespace lockstep::viewer {
namespace {

// "Shape mismatch"
std::string kind_text(const Finding& finding) {
    if (finding.kind == Kind::non_finite) return "NaN or infinity";
    if (finding.kind == Kind::died_in_call && finding.suspects.empty()) return "Job ended";
    std::string text{kind_name(finding.kind)};
    std::ranges::replace(text, '_', ' ');
    return capitalised(text);
}

void draw_entry(Session& session, const Finding& finding) {
    const bool selected = session.selection().finding == finding.id;
    const std::map<int32_t, std::string>& culprits = session.run().cause->culprits;
    const auto culprit = culprits.find(finding.id);
    const std::vector<std::string> lines =
        wrap_text(culprit == culprits.end() || culprit->second.empty() ? finding.title : culprit->second,
                  ImGui::GetContentRegionAvail().x - px(24), Font::small);
    ListRow row = list_row(finding.id, px(22) + px(16) * static_cast<float>(lines.size()), selected);
    if (!row.visible) return;
    describe::drawn("finding", kind_name(finding.kind), row.rect);
    const Colour colour = finding.follows != 0 ? palette().faint : colour_of(finding.severity);
    paint_icon(row.rect.cut_left(px(18)).cut_top(px(20)).centre(), icon_of(finding.severity), colour);
    row.rect.cut_left(px(6));
    Rect first = row.rect.cut_top(px(20));
    std::string aside = finding.seq != no_seq ? "#" + std::to_string(finding.seq) : "";
    if (finding.repeats > 0) aside += "  ×" + grouped(finding.repeats + 1);
    paint_text(first.cut_right(text_width(aside, Font::small)), aside, palette().dim, Font::small);
    paint_text(first, std::to_string(finding.id) + ". " + kind_text(finding), palette().text, Font::bold);
    for (const std::string& line : lines) paint_text(row.rect.cut_top(px(16)), line, palette().dim, Font::small);
    if (row.hovered && !selected) tooltip(capitalised(finding.title) + "\n" + finding.message);
    if (row.clicked) session.select_finding(finding.id);
}

// A click on a frame shows its source.
void draw_stacks_of(Session& session, const Finding& finding) {
    const Run& run = session.run();
    for (const RankGroup& group : finding.groups) {
        if (group.stack.empty()) continue;
        write(
            capitalised(ranks_text(group.ranks)) + (group.remark.starts_with("no ") ? ": " : " ") + group.remark + ":",
            palette().text);
        const ProcessId process = run.process_of(finding.world, group.ranks.front());
        ImGui::Indent(px(14));
        for (const SiteId frame : group.stack) {
            const Site& site = run.verdict.trace.sites[frame];
            write(frame_label(site, false), site.role == FrameRole::own ? palette().accent : palette().dim);
            if (process == no_id || !ImGui::IsItemHovered()) continue;
            ImGui::SetMouseCursor(ImGuiMouseCursor_Hand);
            if (ImGui::IsMouseClicked(ImGuiMouseButton_Left)) session.select_place(process, {.frame = site});
        }
        ImGui::Unindent(px(14));
    }
}

void draw_story(App& app, const Finding& finding) {
    Session& session = app.document()->session;
    const Finding& judged = *session.run().finding_in_verdict(finding.id);
    ImGui::Dummy({0, px(1)});
    write(capitalised(finding.title), palette().text, Font::bold);
    write(finding.message, palette().text);
    draw_stacks_of(session, judged);
    for (const std::string& note : finding.notes) write(note, palette().dim);
    if (finding.follows != 0)
        write("This follows from finding " + std::to_string(finding.follows) + ".", palette().dim);
    if (!finding.help.empty()) {
        paint_text(next_row(px(18)), "What to do", palette().good, Font::bold);
        write(capitalised(finding.help), palette().text);
    }
    Rect row = next_row(px(28));
    const ImVec2 below = ImGui::GetCursorScreenPos();
    const bool has_calls = (finding.call || names_message(judged)) && finding.kind != Kind::stalled_rank;
    if (has_calls && Replayer::allows(session, ReplayScope::finding) && button_left(row, "Replay it")) {
        app.document()->replayer.wanted_scope = ReplayScope::finding;
        start_replay(app, false);
    }
    if (button_left(row, "Copy as text")) copy_finding(app);
    const bool can_debug =
        !has_calls && !finding.suspects.empty() && debug_obstacle(session.run().verdict.trace, judged).empty();
    if (can_debug && button_left(row, "Copy debug command")) copy_debug_command(app);
    ImGui::SetCursorScreenPos(below);
    ImGui::Separator();
    ImGui::Dummy({0, 0});
}

void draw_heading(Session& session, Rect row) {
    fill(Rect{row}.cut_bottom(px(1)).inset(-px(5), 0), palette().border);
    row = row.inset(px(10), 0);
    row.right += px(8);
    const Analysis& analysis = session.run().analysis;
    const Look look = analysis.findings.empty() ? Look::disabled : Look::quiet;
    if (icon_button(row.cut_right(px(24)).middle(px(24)), "Next finding", Icon::next, look)) session.step_finding(1);
    explain("Next finding (n)");
    row.cut_right(px(2));
    if (icon_button(row.cut_right(px(24)).middle(px(24)), "Previous finding", Icon::previous, look)) {
        session.step_finding(-1);
    }
    explain("Previous finding (p)");
    paint_next(row, "Findings", palette().text, Font::bold, 12);
    for (const Severity severity : {Severity::error, Severity::warning, Severity::note}) {
        const int count = analysis.count(severity);
        if (count == 0 || row.width() < px(34)) continue;
        paint_icon(row.cut_left(px(12)).centre(), icon_of(severity), colour_of(severity), 12);
        row.cut_left(px(4));
        paint_next(row, grouped(count), palette().dim, Font::body, 10);
    }
}

}  // namespace

void draw_findings(App& app, Rect area) {
    Document& document = *app.document();
    Session& session = document.session;
    const std::vector<Finding>& findings = session.run().analysis.findings;
    draw_heading(session, area.cut_top(px(34)));

    const Region region{"findings", area};
    if (findings.empty() && !session.run().verdict.analysis.suppressed.empty()) {
        write("None but those that are suppressed.", palette().dim);
    } else if (findings.empty()) {
        write(session.run().running ? "None so far. They appear here as they arise."
                                    : "None. The ranks agreed on every recorded call.",
              palette().dim);
    }
    int64_t consequences = 0;
    for (const Finding& finding : findings) {
        consequences += finding.follows != 0 ? 1 : 0;
        if (finding.follows != 0 && !session.show_consequences) continue;
        draw_entry(session, finding);
        if (finding.id != session.selection().finding) continue;
        if (document.finding_in_view != finding.id) {
            const float entry_y = ImGui::GetItemRectMin().y;
            if (entry_y < area.top || entry_y > area.centre().y) ImGui::SetScrollHereY(0.1F);
            document.finding_in_view = finding.id;
        }
        draw_story(app, finding);
    }
    if (consequences > 0) {
        const ListRow row = list_row(0, px(20), false);
        const std::string verb = session.show_consequences ? "Hide " : "Show ";
        paint_text(row.rect, verb + quantity(consequences, "consequence"), palette().accent);
        if (row.clicked) session.show_consequences = !session.show_consequences;
    }
}

}  // namespace lockstep::viewer
