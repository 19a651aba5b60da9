// Every rank's stack, merged into a tree.
#include "viewer/state/stacks.hpp"

#include <utility>

#include "viewer/panels/panels.hpp"
#include "viewer/state/rank_place.hpp"

namespace lockstep::viewer {
namespace {

constexpr float row_height = 19;
constexpr float level_width = 20;
constexpr size_t margin_per_level = 3;

using Part = StackRow::Part;

// Returns what is left of the row.
Rect paint_margin(std::string_view margin, Rect row) {
    for (size_t at = 0; at < margin.size() && !row.empty(); at += margin_per_level) {
        const Rect level = row.cut_left(px(level_width));
        if (margin[at] == ' ') continue;
        const float x = level.left + px(7);
        const float y = std::round(level.centre().y);
        vertical_line(x, {0, level.top, 0, margin[at] == '`' ? y : level.bottom}, palette().faint);
        if (margin[at] != '|') fill({x, y - px(1), level.right - px(3), y}, palette().faint);
    }
    return row;
}

void paint_ranks(const StackRow& row, Rect rect, const Finding* guilt) {
    const Rect pill = rect.cut_left(text_width(row.text, Font::bold) + px(16)).inset(0, px(1));
    fill(pill, guilt != nullptr ? colour_of(guilt->severity) : palette().raised, px(4));
    paint_text(pill.inset(px(8), 0), row.text, guilt != nullptr ? palette().on_strong : palette().text, Font::bold);
    if (row.part == Part::more_branches)
        paint_text(rect.inset(px(8), 0), "Click to see every branch and frame.", palette().accent);
}

void paint_frame(const StackRow& row, Rect rect) {
    const Site& site = *row.frame;
    const bool is_own = site.role == FrameRole::own;
    paint_next(rect, row.text, is_own ? palette().text : palette().dim, Font::mono, 12);
    if (!is_own && row.text == site.function)
        paint_text(rect, site.module.substr(site.module.rfind('/') + 1), palette().faint, Font::small);
}

void paint_leaf(const StackRow& row, const StackTree::Leaf& leaf, Rect rect, const Finding* guilt) {
    const Colour colour = guilt != nullptr    ? colour_of(guilt->severity)
                          : leaf.call.empty() ? palette().accent
                                              : waiting_ink();
    paint_icon(rect.cut_left(px(14)).centre(), Icon::closed, colour, 9);
    paint_next(rect, leaf.call.empty() ? row.text : leaf.call, colour, Font::bold, 12);
    const size_t rest = row.text.find_first_not_of("; ", row.group->call.size());
    if (!leaf.call.empty() && rest != std::string::npos)
        paint_text(rect, std::string_view{row.text}.substr(rest), palette().dim, Font::small);
}

bool is_selected(const Session& session, const StackTree& tree, const StackRow& row) {
    const Selection& selection = session.selection();
    if (selection.process == no_id || row.groups != 1 || row.part == Part::root) return false;
    const StackTree::Leaf& leaf = tree.leaf_of(row);
    const bool of_other_thread = selection.place && selection.place->thread.value_or(0) != 0;
    if (row.group->leading) return !of_other_thread && tree.leading_group[selection.process] == row.group;
    return of_other_thread && leaf.process == selection.process && leaf.thread == selection.place->thread;
}

void draw_row(Session& session, const StackTree& tree, size_t index, const Rect& whole) {
    constexpr std::string_view kinds[] = {"root", "branch", "stack frame", "more frames", "leaf", "more branches"};
    const StackRow& row = tree.rows[index];
    const StackTree::Leaf& leaf = tree.leaf_of(row);
    const Finding* const guilt = row.groups == 1 ? session.run().finding(leaf.guilt) : nullptr;
    const Touch mouse = touch("row " + std::to_string(index), whole);
    const Rect rect = paint_margin(row.margin, whole);
    describe::drawn(kinds[static_cast<size_t>(row.part)], row.text, rect);
    if (is_selected(session, tree, row)) fill(rect, faded(palette().accent, 0.12F));
    if (mouse.hovered) fill(rect, faded(palette().text, 0.06F));
    switch (row.part) {
        case Part::root:
        case Part::branch:
        case Part::more_branches: paint_ranks(row, rect, guilt); break;
        case Part::frame: paint_frame(row, rect.inset(px(8), 0)); break;
        case Part::more_frames: paint_text(rect.inset(px(8), 0), row.text, palette().accent); break;
        case Part::leaf: paint_leaf(row, leaf, rect.inset(px(6), 0), guilt); break;
    }
    if (mouse.hovered && row.part == Part::leaf) tooltip(leaf.call.empty() ? row.text : leaf.call + "\n" + row.text);
    if (mouse.hovered && row.frame != nullptr)
        tooltip(row.frame->description() + "\n" + (row.frame->file.empty() ? row.frame->module : row.frame->file));
    if (!mouse.clicked) return;
    if (row.part == Part::more_branches || row.part == Part::more_frames) {
        session.all_frames = true;
    } else {
        PlaceChoice choice{.thread = leaf.thread};
        if (row.frame != nullptr) choice.frame = *row.frame;
        // Only the sample has the frames inside a call, and those of a host that waits for its GPU.
        if (row.frame != nullptr && row.group->thread != nullptr &&
            find_frame(RankPlace{session.run(), leaf.process, leaf.thread}.frames(true), *row.frame) == nullptr)
            choice.thread = leaf.thread.value_or(0);
        session.select_place(leaf.process, choice);
    }
}

void draw_heading(Session& session, const StackTree& tree, Rect row) {
    const Run& run = session.run();
    if (button_right(row, "All frames", session.all_frames ? Look::chosen : Look::plain)) {
        session.all_frames = !session.all_frames;
        session.reveal_stack = true;
    }
    explain("Also the libraries' inner frames, and every thread and branch");
    paint_next(row, quantity(std::ssize(run.verdict.trace.processes), "rank") + " at " + quantity(tree.places, "place"),
               palette().text, Font::bold, 12);
    paint_text(row,
               run.running                 ? "The job is asked for its stacks every few seconds."
               : !run.trace.source.empty() ? "A log has only the paths of the calls that ranks were in."
               : tree.has_frames           ? "The outermost frame comes first. Click one for its source."
                                           : "Stacks are taken when a rank stands still, fails or is stopped.",
               palette().dim);
}

// Shows the selected rank's leaf, and as much above it as there is room for. For a mere call, the oddest ranks' leaf.
void scroll_to_selection(const Session& session, const StackTree& tree, float room) {
    const ProcessId process = session.selection().process;
    const StackGroup* const group = process != no_id ? tree.leading_group[process] : nullptr;
    const StackTree::Leaf* const leaf = group != nullptr ? &tree.leaves[group - tree.groups.data()] : nullptr;
    const bool matters = leaf != nullptr && (leaf->guilt != 0 || session.selection().place);
    const float beyond = px(row_height) * static_cast<float>((matters ? leaf->row : tree.first_leaf) + 2) - room;
    ImGui::SetScrollY(beyond <= 0 ? 0 : beyond + (matters ? 0 : std::floor(room / 2)));
}

}  // namespace

void draw_stacks(App& app, Rect area) {
    Session& session = app.document()->session;
    const Run& run = session.run();
    if (run.stacks->rows.empty()) return paint_notice(area, "No ranks yet", "");
    area.cut_top(px(4));
    draw_heading(session, *run.stacks, area.cut_top(px(26)).inset(px(10), 0));

    const StackTree& tree = session.all_frames ? *run.all_stacks : *run.stacks;
    const float height = px(row_height);
    ImGui::SetNextWindowContentSize({0, height * static_cast<float>(tree.rows.size())});
    const Region region{"stacks", area};
    if (std::exchange(session.reveal_stack, false)) scroll_to_selection(session, tree, area.height());
    const ImVec2 origin = ImGui::GetCursorScreenPos();
    const float width = ImGui::GetContentRegionAvail().x;
    for (auto index = static_cast<size_t>(std::max(0.0F, (area.top - origin.y) / height)); index < tree.rows.size();
         ++index) {
        const Rect row = Rect::at({origin.x, origin.y + height * static_cast<float>(index)}, {width, height});
        if (row.top > area.bottom) break;
        draw_row(session, tree, index, row);
    }
}

}  // namespace lockstep::viewer
