#include "viewer/ui/paint.hpp"

#include <cctype>
#include <cfloat>
#include <string>

#include "model/text.hpp"

namespace lockstep::viewer {
namespace {

ImDrawList& canvas() { return *ImGui::GetWindowDrawList(); }

bool is_plain(std::string_view text) {
    return std::ranges::all_of(text, [](char letter) { return letter >= ' ' && letter <= '~'; });
}

float plain_width(std::string_view text, const Face& font) {
    return font.font->CalcTextSizeA(font.size, FLT_MAX, 0, text.data(), text.data() + text.size()).x;
}

// Where to end a line that would be full at `end`. A number stays with the word before it, as in "tag 7" or "[30, 40]".
size_t line_break(std::string_view text, size_t first, size_t end) {
    size_t any_space = first;
    for (size_t at = end; at > first; --at) {
        if (text[at] != ' ') continue;
        const bool number_follows =
            at + 1 < text.size() && (std::isdigit(static_cast<unsigned char>(text[at + 1])) != 0);
        if (!number_follows && (any_space == first || 2 * at > first + end)) return at;
        any_space = std::max(any_space, at);
    }
    if (any_space > first) return any_space;
    const size_t joint = text.substr(0, end).find_last_of("._/:,");
    return joint != std::string_view::npos && joint > first ? joint + 1 : end;
}

}  // namespace

Icon icon_of(Severity severity) {
    if (severity == Severity::error) return Icon::error;
    return severity == Severity::warning ? Icon::warning : Icon::note;
}

void fill(const Rect& rect, Colour colour, float rounding) {
    if (rect.right > rect.left) canvas().AddRectFilled(rect.min(), rect.max(), colour, rounding);
}

void outline(const Rect& rect, Colour colour, float thickness, float rounding) {
    const Rect path = rect.inset(thickness / 2, thickness / 2);
    canvas().PathRect(path.min(), path.max(), rounding);
    canvas().PathStroke(colour, ImDrawFlags_Closed, thickness);
}

void hatch(const Rect& rect, Colour colour) {
    const float rise = rect.height();
    const float pitch = px(8);
    const int lines = static_cast<int>((rect.width() + rise) / pitch);
    for (int line = 1; line <= lines; ++line) {
        const float start = rect.left - rise + static_cast<float>(line) * pitch;
        const float from = std::max(start, rect.left);
        const float to = std::min(start + rise, rect.right);
        canvas().AddLine({from, rect.bottom - (from - start) - 0.5F}, {to - 0.5F, rect.bottom - (to - start)}, colour,
                         px(1));
    }
}

void vertical_line(float x, const Rect& span, Colour colour, float thickness) {
    const float left = std::floor(x - px(thickness) / 2 + 0.5F);
    fill(span.between(left, left + px(thickness)), colour);
}

void paint_icon(ImVec2 centre, Icon icon, Colour colour, float size) {
    const float radius = px(size) / 2;
    const auto point = [&](float x, float y) { return ImVec2{centre.x + x * radius, centre.y + y * radius}; };
    const auto stroke = [&](float x0, float y0, float x1, float y1, Colour ink) {
        // ImGui shifts lines by half a pixel.
        const ImVec2 from = point(x0, y0);
        const ImVec2 to = point(x1, y1);
        canvas().AddLine({from.x - 0.5F, from.y - 0.5F}, {to.x - 0.5F, to.y - 0.5F}, ink, radius * 0.26F);
    };
    const Colour ink = colour == palette().on_strong ? palette().text : palette().on_strong;
    if (icon == Icon::error || icon == Icon::note || icon == Icon::good)
        canvas().AddCircleFilled(centre, radius, colour);
    switch (icon) {
        case Icon::error: stroke(-0.42F, -0.42F, 0.42F, 0.42F, ink); return stroke(-0.42F, 0.42F, 0.42F, -0.42F, ink);
        case Icon::warning:
            canvas().AddTriangleFilled(point(0, -1), point(1.1F, 0.9F), point(-1.1F, 0.9F), colour);
            stroke(0, -0.35F, 0, 0.3F, ink);
            return stroke(0, 0.47F, 0, 0.72F, ink);
        case Icon::note: stroke(0, -0.58F, 0, -0.32F, ink); return stroke(0, -0.12F, 0, 0.58F, ink);
        case Icon::good: stroke(-0.5F, 0, -0.08F, 0.42F, ink); return stroke(-0.17F, 0.42F, 0.5F, -0.36F, ink);
        case Icon::closed:
        case Icon::play:
            return canvas().AddTriangleFilled(point(-0.6F, -0.8F), point(0.8F, 0), point(-0.6F, 0.8F), colour);
        case Icon::open:
            return canvas().AddTriangleFilled(point(-0.8F, -0.6F), point(0.8F, -0.6F), point(0, 0.8F), colour);
        case Icon::pause:
            canvas().AddRectFilled(point(-0.7F, -0.8F), point(-0.2F, 0.8F), colour);
            return canvas().AddRectFilled(point(0.2F, -0.8F), point(0.7F, 0.8F), colour);
        case Icon::previous:
            stroke(0.35F, -0.7F, -0.4F, 0.05F, colour);
            return stroke(-0.4F, -0.05F, 0.35F, 0.7F, colour);
        case Icon::next: stroke(-0.35F, -0.7F, 0.4F, 0.05F, colour); return stroke(0.4F, -0.05F, -0.35F, 0.7F, colour);
        case Icon::dot: return canvas().AddCircleFilled(centre, radius * 0.6F, colour);
        case Icon::folder:
            canvas().AddRectFilled(point(-1, -0.75F), point(-0.1F, 0), colour, radius * 0.2F);
            return canvas().AddRectFilled(point(-1, -0.45F), point(1, 0.75F), colour, radius * 0.2F);
    }
}

float text_width(std::string_view text, Font font) {
    return std::ceil(is_plain(text) ? plain_width(text, face(font)) : plain_width(printable(text), face(font)));
}

std::vector<std::string> wrap_text(std::string_view text, float width, Font font) {
    const std::string safe = printable(text);
    const Face& chosen = face(font);
    std::vector<std::string> lines;
    for (size_t first = 0; first < safe.size();) {
        const char* stop = nullptr;
        chosen.font->CalcTextSizeA(chosen.size, std::max(width, 2 * chosen.size), 0, safe.data() + first,
                                   safe.data() + safe.size(), &stop);
        auto end = static_cast<size_t>(stop - safe.data());
        if (end < safe.size()) end = line_break(safe, first, end);
        lines.push_back(safe.substr(first, end - first));
        first = safe.find_first_not_of(' ', end);
    }
    return lines;
}

std::string keep_tail(std::string_view text, float width, Font font) {
    std::string safe = printable(text);
    if (plain_width(safe, face(font)) <= width) return safe;
    // The letters that fill the excess, and one more.
    const float excess = plain_width("…" + safe, face(font)) - width;
    const char* stop = nullptr;
    face(font).font->CalcTextSizeA(face(font).size, excess, 0, safe.data(), safe.data() + safe.size(), &stop);
    size_t first = std::min<size_t>(stop - safe.data() + 1, safe.size());
    while (first < safe.size() && (static_cast<unsigned char>(safe[first]) & 0xc0) == 0x80) ++first;
    return "…" + safe.substr(first);
}

float paint_text(const Rect& rect, std::string_view text, Colour colour, Font font, Align align) {
    const Face& chosen = face(font);
    if (text.empty() || rect.width() < chosen.size / 2) return 0;
    std::string changed;
    if (!is_plain(text)) text = changed = printable(text);
    float width = plain_width(text, chosen);
    if (width > rect.width() + 1) {
        constexpr std::string_view ellipsis = "…";
        const char* end = text.data();
        chosen.font->CalcTextSizeA(chosen.size, rect.width() - plain_width(ellipsis, chosen), 0, text.data(),
                                   text.data() + text.size(), &end);
        if (end == text.data()) return 0;
        text = changed = std::string{text.data(), end}.append(ellipsis);
        width = plain_width(text, chosen);
    }
    const float slack = rect.width() - width;
    const float left = rect.left + (align == Align::left ? 0 : align == Align::centre ? slack / 2 : slack);
    const ImVec2 corner{std::floor(left), std::floor(rect.centre().y - chosen.size / 2)};
    canvas().AddText(chosen.font, chosen.size, corner, colour, text.data(), text.data() + text.size());
    describe::drawn("text", text, Rect::at(corner, {width, chosen.size}));
    return width;
}

void paint_next(Rect& row, std::string_view text, Colour colour, Font font, float gap) {
    if (!text.empty()) row.cut_left(paint_text(row, text, colour, font) + px(gap));
}

void paint_notice(const Rect& area, std::string_view headline, std::string_view explanation) {
    Rect lines = area.inset(px(12), 0).middle(px(48));
    paint_text(lines.cut_top(px(24)), headline, palette().dim, Font::bold, Align::centre);
    paint_text(lines, explanation, palette().faint, Font::body, Align::centre);
}

}  // namespace lockstep::viewer
