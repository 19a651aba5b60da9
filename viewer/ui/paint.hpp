#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "viewer/ui/describe.hpp"
#include "viewer/ui/rect.hpp"
#include "viewer/ui/theme.hpp"

// Drawing at given places in the current window. Any text is safe here: none is a format or a label.
namespace lockstep::viewer {

enum class Align : uint8_t { left, centre, right };
enum class Icon : uint8_t { error, warning, note, good, closed, open, play, pause, previous, next, dot, folder };

[[nodiscard]] Icon icon_of(Severity severity);

void fill(const Rect& rect, Colour colour, float rounding = 0);
void outline(const Rect& rect, Colour colour, float thickness, float rounding = 0);
void hatch(const Rect& rect, Colour colour);
void vertical_line(float x, const Rect& span, Colour colour, float thickness = 1);
void paint_icon(ImVec2 centre, Icon icon, Colour colour, float size = 14);

[[nodiscard]] float text_width(std::string_view text, Font font = Font::body);
// Lines of at most that width, broken at a space where there is one.
[[nodiscard]] std::vector<std::string> wrap_text(std::string_view text, float width, Font font = Font::body);
// For names whose end tells most: "…layers.11.attn", "…rank0.c:15".
[[nodiscard]] std::string keep_tail(std::string_view text, float width, Font font = Font::body);
// One line, centred from top to bottom, and cut short with an ellipsis if it is too wide. Returns the width used.
float paint_text(const Rect& rect, std::string_view text, Colour colour, Font font = Font::body,
                 Align align = Align::left);
// Paints text at the left of a row, and cuts it and a gap off the row.
void paint_next(Rect& row, std::string_view text, Colour colour, Font font = Font::body, float gap = 8);
// For a view with nothing to show.
void paint_notice(const Rect& area, std::string_view headline, std::string_view explanation);

class Clip {
public:
    explicit Clip(const Rect& rect) { ImGui::PushClipRect(rect.min(), rect.max(), true); }
    Clip(const Clip&) = delete;
    Clip& operator=(const Clip&) = delete;
    ~Clip() { ImGui::PopClipRect(); }
};

}  // namespace lockstep::viewer
