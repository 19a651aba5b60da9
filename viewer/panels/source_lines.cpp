// Several places in the source, one above the other: the ends of a message, or of a stretch of code.
#include "viewer/panels/source_text.hpp"

namespace lockstep::viewer {
namespace {

constexpr float caption_height = 24;
constexpr float line_height = 18;

}  // namespace

void draw_source_lines(Document& document, std::span<const SourceLine> sources, Rect area) {
    if (sources.empty()) return paint_notice(area, "No source lines are known", "");
    const Finding* const finding = document.session.selected_finding();
    const Colour fault = finding != nullptr ? colour_of(finding->severity) : palette().accent;
    const auto fitting = static_cast<size_t>(std::max(1.0F, area.height() / px(caption_height + 2 * line_height)));
    sources = sources.first(std::min(sources.size(), fitting));
    const float height = std::floor(area.height() / static_cast<float>(sources.size()));
    for (const SourceLine& source : sources) {
        Rect part = area.cut_top(height);
        Rect caption = part.cut_top(px(caption_height)).inset(px(8), 0);
        paint_next(caption, source.caption, source.at_fault ? fault : palette().text, Font::bold);
        paint_text(caption, source.site.description(), palette().dim, Font::small);
        paint_source(document, source.site, part, source.at_fault ? fault : palette().accent);
    }
}

}  // namespace lockstep::viewer
