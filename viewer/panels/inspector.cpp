// The selected collective's calls, or a message's ends, side by side.
#include "model/path.hpp"
#include "viewer/panels/panels.hpp"

namespace lockstep::viewer {
namespace {

constexpr float name_width = 84;
constexpr float row_height = 21;
// Only a library's error message is ever that long.
constexpr size_t most_wrapped_lines = 24;

// Sentences and paths would take twice the room in the font of arguments.
Font font_of(const Comparison::Line& line) {
    return line.name == "site" || line.name == "outcome" || line.name == "remark" ? Font::body : Font::mono;
}

// `text` is printable already, so its lines are parts of it.
std::vector<TextRange> wrap(const std::string& text, float width, Font font) {
    std::vector<TextRange> lines;
    for (const std::string& line : wrap_text(text, width, font)) {
        const size_t first = text.find(line, lines.empty() ? 0 : lines.back().end);
        if (first == std::string::npos) break;
        lines.push_back({first, lines.size() + 1 == most_wrapped_lines ? text.size() : first + line.size()});
        if (lines.size() == most_wrapped_lines) break;
    }
    return lines;
}

void paint_value(Rect cell, const Comparison::Value& value, const std::vector<TextRange>& lines, Font font,
                 Colour mark) {
    const std::string_view text = value.text;
    for (const TextRange& line : lines) {
        const Rect row = cell.cut_top(px(row_height - 3));
        const auto x_of = [&](size_t at) {
            return row.left + text_width(text.substr(line.first, at - line.first), font);
        };
        const auto marked = [&](const TextRange& range) {
            return TextRange{std::max(range.first, line.first), std::min(range.end, line.end)};
        };
        paint_text(row, text.substr(line.first, line.end - line.first), palette().text, font);
        for (const TextRange& difference : value.differences) {
            const TextRange part = marked(difference);
            if (part.first >= part.end) continue;
            const Rect box = row.between(x_of(part.first), std::min(row.right, x_of(part.end)));
            if (mark == 0) {
                fill(Rect{box}.cut_bottom(px(1)), palette().faint);
                continue;
            }
            const std::string_view words = text.substr(part.first, part.end - part.first);
            fill(box.inset(-px(1), 0), mark, px(3));
            paint_text(box, words, palette().on_strong, font);
            describe::drawn("difference", words, box);
        }
    }
}

void draw_heads(Session& session, const Comparison& comparison, Rect row, float column_width, Colour fault) {
    const ImVec2 below = ImGui::GetCursorScreenPos();
    fill(Rect{row}.cut_bottom(px(1)), palette().border);
    row.cut_left(px(name_width));
    for (const Comparison::Column& column : comparison.columns) {
        Rect head = row.cut_left(column_width);
        const Touch mouse = touch(column.ranks, head);
        describe::drawn("column", column.ranks, head);
        const bool selected =
            std::ranges::find(column.processes, session.selection().process) != column.processes.end();
        if (selected) fill(Rect{head}.cut_bottom(px(2)), palette().accent);
        head = head.inset(px(6), 0);
        const std::string_view remark = column.suspect ? "suspect" : "";
        paint_next(head, column.ranks, column.suspect ? fault : palette().text, Font::bold);
        if (head.width() >= text_width(remark, Font::small)) paint_text(head, remark, fault, Font::small);
        if (session.selection().column == no_id) continue;
        if (mouse.hovered) tooltip(capitalised(column.ranks) + "\nClick to select the first of these.");
        if (mouse.clicked && !column.processes.empty() && column.processes.front() < session.sheet().rows.size())
            session.select_cell(column.processes.front(), session.selection().column);
    }
    ImGui::SetCursorScreenPos(below);
}

void draw_comparison(Session& session, const Comparison& comparison, const Rect& area) {
    const auto columns = static_cast<float>(comparison.columns.size());
    const float room = area.width() - px(name_width + 20) - ImGui::GetStyle().ScrollbarSize;
    const float column_width = std::floor(std::clamp(room / columns, px(150), px(460)));
    const float width = px(name_width) + column_width * columns;
    const Region region{"comparison", area, ImGuiWindowFlags_HorizontalScrollbar};
    ImGui::PushStyleVar(ImGuiStyleVar_ItemSpacing, {0, 0});
    const auto take_row = [&](float height) {
        const Rect row = Rect::at(ImGui::GetCursorScreenPos(), {width, height});
        ImGui::Dummy(row.size());
        return row;
    };
    const Finding* finding = session.selected_finding();
    const Colour fault = colour_of(finding != nullptr ? finding->severity : Severity::error);
    draw_heads(session, comparison, take_row(px(24)), column_width, fault);

    for (const Comparison::Line& line : comparison.lines) {
        const Font font = font_of(line);
        // A long value that all share stands once, across the columns.
        const bool spans = line.is_alike() && text_width(line.values.front().text, font) > column_width - px(12);
        const std::span values = std::span{line.values}.first(spans ? 1 : line.values.size());
        const std::string_view whose = !spans || columns == 1 ? "" : columns == 2 ? "both:" : "all:";
        const float indent = whose.empty() ? 0 : text_width(whose) + px(5);
        const float cell_width =
            (spans ? std::clamp(room, column_width, column_width * columns) : column_width) - indent;
        std::vector<std::vector<TextRange>> wrapped;
        size_t most_lines = 1;
        bool differs = false;
        for (const Comparison::Value& value : values) {
            most_lines = std::max(most_lines, wrapped.emplace_back(wrap(value.text, cell_width - px(12), font)).size());
            differs |= !value.differences.empty();
        }
        Rect row = take_row(px(row_height - 3) * static_cast<float>(most_lines) + px(4));
        const bool at_fault = line.disputed && differs;
        if (at_fault) fill(row.inset(-px(4), 0), faded(fault, 0.1F));
        row = row.inset(0, px(2));
        paint_text(row.cut_left(px(name_width)).cut_top(px(row_height - 3)), line.name,
                   at_fault ? fault : palette().dim, at_fault ? Font::bold : Font::body);
        paint_text(Rect{row}.inset(px(6), 0).cut_top(px(row_height - 3)), whose, palette().dim);
        row.cut_left(indent);
        for (size_t column = 0; column < values.size(); ++column) {
            paint_value(row.cut_left(cell_width).inset(px(6), 0), values[column], wrapped[column], font,
                        at_fault && comparison.columns[column].suspect ? fault : 0);
        }
    }
    if (comparison.columns_left_out > 0) {
        paint_text(take_row(px(24)),
                   "Not shown: " + quantity(static_cast<int64_t>(comparison.columns_left_out), "more group") +
                       ". Select a rank to see its own.",
                   palette().faint);
    }
    ImGui::PopStyleVar();
}

// What draw_comparison takes without wrapping any but long values.
float width_needed(const Comparison& comparison) {
    float widest = px(138);
    for (const Comparison::Line& line : comparison.lines) {
        for (const Comparison::Value& value : line.values)
            widest = std::max(widest, text_width(std::string_view{value.text}.substr(0, 24), Font::mono));
    }
    return px(name_width + 34) + (widest + px(14)) * static_cast<float>(comparison.columns.size());
}

// The ends of the stretch of code in which the selected straggler lost its time.
std::vector<SourceLine> lines_of_loss(const Session& session) {
    const Finding* const finding = session.selected_finding();
    const ProcessId process = session.selection().process;
    if (finding == nullptr || finding->kind != Kind::straggler || session.timing() == nullptr || process == no_id)
        return {};
    const std::optional<TimeSpent::InStretch>& loss = session.timing()->whole_run.ranks[process].loss;
    if (!loss) return {};
    std::vector<SourceLine> lines;
    const auto add = [&](const char* caption, SiteId site, StackId stack) {
        if (const Site* const line = path_of(session.run().verdict.trace, site, stack).site)
            lines.push_back({caption, *line, true});
    };
    add("It lost its time after", loss->stretch.from_site, loss->stretch.from_stack);
    add(lines.empty() ? "It lost its time before" : "and before", loss->stretch.to_site, loss->stretch.to_stack);
    return lines;
}

}  // namespace

void draw_inspector(App& app, Rect area) {
    Document& document = *app.document();
    if (document.session.selection().place) return draw_rank_place(app, area);
    const Comparison& comparison = document.inspection.comparison();
    if (comparison.columns.empty()) {
        if (document.inspection.working()) return paint_notice(area, "Comparing the ranks…", "");
        if (const std::vector<SourceLine> lines = lines_of_loss(document.session); !lines.empty())
            return draw_source_lines(document, lines, area);
        const Finding* finding = document.session.run().finding_in_verdict(document.session.selection().finding);
        return paint_notice(area,
                            finding == nullptr ? "No call is selected"
                            : finding->call    ? "This finding is in another part of the run"
                                               : "This finding is about no single call",
                            "Click a call to compare its arguments across the ranks.");
    }
    if (document.session.selection().call || comparison.of_messages)
        draw_inspector_pages(app, cut_inspector_pages(app, area, width_needed(comparison)));
    if (!area.empty()) draw_comparison(document.session, comparison, area);
}

}  // namespace lockstep::viewer
