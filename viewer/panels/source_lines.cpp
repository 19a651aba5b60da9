// Several places in the source, one above the other: the ends of a message, or of a stretch of code.
#include <fmt/core.h>

#include "viewer/panels/panels.hpp"

namespace lockstep::viewer {
namespace {

constexpr float caption_height = 24;
constexpr float line_height = 18;

void paint_lines(const std::vector<std::string>& lines, const Site& site, Rect area, Colour colour) {
    fill(area, palette().canvas);
    const auto rows = static_cast<int64_t>(area.height() / px(line_height));
    const int64_t first = std::max<int64_t>(1, site.line - (rows - 1) / 2);
    const float gutter = text_width(std::to_string(lines.size()), Font::mono) + px(8);
    for (int64_t number = first; number < first + rows && number <= std::ssize(lines); ++number) {
        Rect row = area.cut_top(px(line_height));
        const bool is_it = number == site.line;
        if (is_it) {
            fill(row, faded(colour, 0.2F));
            describe::drawn("line", fmt::format("{}: {}", site.location(), lines[number - 1]), row);
            if (ImGui::IsWindowHovered() && row.contains(ImGui::GetMousePos())) tooltip(lines[number - 1]);
        }
        paint_text(row.cut_left(gutter), std::to_string(number), is_it ? colour : palette().faint, Font::mono,
                   Align::right);
        row.cut_left(px(12));
        paint_text(row, lines[number - 1], is_it ? palette().text : palette().dim, Font::mono);
    }
}

}  // namespace

void draw_source_lines(Document& document, std::span<const SourceLine> sources, Rect area) {
    const Finding* const finding = document.session.selected_finding();
    const Colour fault = finding != nullptr ? colour_of(finding->severity) : palette().accent;
    const auto fitting = static_cast<size_t>(std::max(1.0F, area.height() / px(caption_height + line_height)));
    sources = sources.first(std::min(sources.size(), fitting));
    const float height = std::floor(area.height() / static_cast<float>(sources.size()));
    for (const SourceLine& source : sources) {
        Rect part = area.cut_top(height);
        Rect caption = part.cut_top(px(caption_height)).inset(px(8), 0);
        paint_next(caption, source.caption, source.at_fault ? fault : palette().text, Font::bold);
        paint_text(caption, source.site.description(), palette().dim, Font::small);
        const std::vector<std::string>& lines = document.inspection.source(document.session, source.site).lines;
        if (!lines.empty()) {
            paint_lines(lines, source.site, part, source.at_fault ? fault : palette().accent);
            continue;
        }
        paint_text(part.cut_top(px(line_height)).inset(px(8), 0),
                   source.site.file.empty() ? "Build with -g to get lines and source."
                                            : "The file is not here. Put it beside the trace.",
                   palette().faint);
    }
}

}  // namespace lockstep::viewer
