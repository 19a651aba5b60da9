// Source code, in colour. Long lines wrap, so that none is cut off in a narrow pane.
#include "viewer/panels/source_text.hpp"

#include <fmt/core.h>

#include "viewer/state/syntax.hpp"

namespace lockstep::viewer {
namespace {

constexpr float line_height = 17;
constexpr std::string_view token_names[] = {"code", "keyword", "called", "number", "literal", "comment"};

bool begins_letter(char byte) { return (static_cast<unsigned char>(byte) & 0xc0) != 0x80; }

Colour colour_of(Token token, bool is_marked) {
    const Palette& colours = palette();
    switch (token) {
        case Token::keyword: return mix(colours.blocked, colours.text, 0.25F);
        case Token::call: return colours.accent;
        case Token::number: return mix(colours.warning, colours.dim, 0.3F);
        case Token::literal: return colours.good;
        case Token::comment: return colours.faint;
        case Token::plain: break;
    }
    return is_marked ? colours.text : mix(colours.dim, colours.text, 0.4F);
}

std::string_view caveat_of(const SourceFile& file) {
    if (file.origin == SourceLines::Origin::trace) return "The trace keeps only these lines of the file.";
    return file.origin == SourceLines::Origin::changed_file ? "This file has changed since the job ran." : "";
}

// A region clips at half its padding from its scroll bar.
float right_margin() { return ImGui::GetStyle().ScrollbarSize + ImGui::GetStyle().WindowPadding.x / 2 + px(1); }

class SourceText {
public:
    SourceText(Document& document, const Site& site, const Rect& area)
        : syntax_{*document.syntax},
          site_{site},
          file_{document.inspection.source(document.session, site)},
          lines_{file_.lines},
          area_{area},
          caveat_{area_.cut_bottom(caveat_of(file_).empty() || area.height() < px(3 * line_height) ? 0 : px(18))},
          letter_width_{text_width(std::string(100, '0'), Font::mono) / 100},
          gutter_{text_width(std::to_string(lines_.size()), Font::mono) + px(18)},
          letters_{static_cast<size_t>(std::max(8.0F, (area.width() - gutter_ - right_margin()) / letter_width_))},
          rows_{static_cast<size_t>(std::max(1.0F, area_.height() / px(line_height)))} {}

    // Returns false, and paints nothing, if there is source to show.
    [[nodiscard]] bool paint_why_empty() const {
        if (!lines_.empty()) return false;
        const std::string_view reason = !site_.file.empty() ? "The file is not here. Put it beside the trace."
                                        : site_.role == FrameRole::own ? "Build with -g to get lines and source."
                                                                       : "This library has no debug information.";
        area_.height() < px(48) ? void(paint_text(area_.inset(px(8), 0), reason, palette().faint))
                                : paint_notice(area_, site_.description(), reason);
        return true;
    }

    [[nodiscard]] size_t first_line() const { return file_.first_known - 1; }

    // The first line to show, for the last to be in view.
    [[nodiscard]] size_t top_for_end() const { return std::min(lines_.size() - 1, lines_before(lines_.size(), rows_)); }

    // The same, for the site's line to be in the middle.
    [[nodiscard]] size_t top_for_site() const {
        const auto line = static_cast<size_t>(std::clamp<int64_t>(site_.line, 1, std::ssize(lines_)) - 1);
        const size_t spare_rows = rows_ - std::min(rows_, wrap(lines_[line]).size());
        return std::min({line, top_for_end(), lines_before(line, (spare_rows + 1) / 2)});
    }

    void paint(size_t top, Colour mark) const {
        if (!caveat_.empty()) paint_text(caveat_.inset(px(8), 0), caveat_of(file_), palette().warning, Font::small);
        Rect rest = Rect{area_}.cut_top(px(line_height) * static_cast<float>(rows_));
        for (size_t index = top; index < lines_.size() && !rest.empty(); ++index) paint_line(index, rest, mark);
    }

private:
    struct Stretch {
        TextRange bytes;
        size_t indent = 0;  // in letters
    };

    // A line breaks after a space, a comma or an opening bracket where it can, and goes on a little deeper than it
    // began.
    [[nodiscard]] std::vector<Stretch> wrap(std::string_view line) const {
        const size_t own_indent = std::min(line.find_first_not_of(' '), line.size());
        std::vector<Stretch> stretches;
        for (size_t first = 0; first < line.size() || stretches.empty(); first = stretches.back().bytes.end) {
            const size_t indent = first == 0 ? 0 : std::min(own_indent + 4, letters_ / 3);
            size_t end = first;
            for (size_t room = letters_ - indent; end < line.size() && (room > 0 || !begins_letter(line[end])); ++end)
                room -= begins_letter(line[end]) ? 1 : 0;
            const size_t gap = end < line.size() ? line.find_last_of(" (,;", end - 1) : std::string_view::npos;
            if (gap != std::string_view::npos && gap > std::max(own_indent, (first + end) / 2)) end = gap + 1;
            stretches.push_back({{first, end}, indent});
        }
        return stretches;
    }

    // The earliest line from which those before `end` take no more than these rows.
    [[nodiscard]] size_t lines_before(size_t end, size_t rows) const {
        for (size_t used = 0; end > first_line(); --end) {
            used += wrap(lines_[end - 1]).size();
            if (used > rows) break;
        }
        return end;
    }

    void paint_line(size_t index, Rect& rest, Colour mark) const {
        const std::string& line = lines_[index];
        const std::vector<Stretch> stretches = wrap(line);
        const std::vector<Token> tokens = syntax_.tokens(site_.file, lines_, index);
        Rect all = rest.cut_top(px(line_height) * static_cast<float>(stretches.size()));
        const bool is_marked = static_cast<int64_t>(index) + 1 == site_.line;
        if (is_marked) {
            fill(all, faded(mark, 0.2F));
            describe::drawn("line", fmt::format("{}: {}", site_.location(), line), all);
        }
        paint_text(all.cut_left(gutter_).cut_top(px(line_height)).inset(px(9), 0), std::to_string(index + 1),
                   is_marked ? mark : palette().faint, Font::mono, Align::right);
        for (size_t row = 0; row < stretches.size() && !all.empty(); ++row)
            paint_stretch(line, tokens, stretches[row], all.cut_top(px(line_height)), is_marked);
    }

    void paint_stretch(std::string_view line, const std::vector<Token>& tokens, const Stretch& stretch, const Rect& row,
                       bool is_marked) const {
        const Face& mono = face(Font::mono);
        size_t column = stretch.indent;
        const auto x_of_column = [&] { return std::round(row.left + letter_width_ * static_cast<float>(column)); };
        for (size_t first = stretch.bytes.first; first < stretch.bytes.end;) {
            size_t end = first + 1;
            while (end < stretch.bytes.end && tokens[end] == tokens[first]) ++end;
            const std::string_view text = line.substr(first, end - first);
            const float left = x_of_column();
            ImGui::GetWindowDrawList()->AddText(mono.font, mono.size, {left, row.middle(mono.size).top},
                                                colour_of(tokens[first], is_marked), text.data(),
                                                text.data() + text.size());
            column += std::ranges::count_if(text, begins_letter);
            describe::drawn(token_names[static_cast<size_t>(tokens[first])], text, row.between(left, x_of_column()));
            first = end;
        }
    }

    Syntax& syntax_;
    const Site& site_;
    const SourceFile& file_;
    std::span<const std::string> lines_;
    Rect area_;
    Rect caveat_;
    float letter_width_;
    float gutter_;
    size_t letters_;  // in a row
    size_t rows_;
};

}  // namespace

void paint_source(Document& document, const Site& site, const Rect& area, Colour mark) {
    const SourceText text{document, site, area};
    if (text.paint_why_empty()) return;
    fill(area, palette().canvas);
    text.paint(text.top_for_site(), mark);
}

// The scrollbar counts lines, however many rows each takes.
void draw_source(Document& document, const Site& site, const Rect& area, Colour mark, bool reveal) {
    const SourceText text{document, site, area};
    if (text.paint_why_empty()) return;
    const float step = px(line_height);
    const float padding = 2 * ImGui::GetStyle().WindowPadding.y;
    const auto scroll_for = [&](size_t top) { return step * static_cast<float>(top - text.first_line()); };
    ImGui::SetNextWindowContentSize({0, area.height() - padding + scroll_for(text.top_for_end())});
    fill(area, palette().canvas);
    const Region region{"source", area};
    if (reveal) ImGui::SetScrollY(scroll_for(text.top_for_site()));
    const size_t scrolled_to = text.first_line() + std::lround(ImGui::GetScrollY() / step);
    text.paint(reveal ? text.top_for_site() : scrolled_to, mark);
}

}  // namespace lockstep::viewer
