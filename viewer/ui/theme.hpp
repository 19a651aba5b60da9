#pragma once

#include <imgui.h>

#include <cstdint>

#include "model/collectives.hpp"
#include "model/finding.hpp"

namespace lockstep::viewer {

using Colour = ImU32;

// Hues are Okabe and Ito's, which stay apart under the common kinds of colour-blindness.
struct Palette {
    Colour canvas, panel, raised, hovered, border;
    Colour text, dim, faint;
    Colour accent, error, warning, good;
    Colour on_strong;  // text on any of the four above
    Colour waiting, transfer, blocked;
};

enum class Font : uint8_t { body, bold, small, mono, title };

struct FontFiles;

struct Face {
    ImFont* font = nullptr;
    float size = 0;
};

// Loads the fonts into a new ImGui context, which the files must outlive.
void load_fonts(const FontFiles& files, float scale);
void apply_theme(bool dark);

[[nodiscard]] const Palette& palette();
[[nodiscard]] const Face& face(Font font);
// Whole pixels on the screen for a length at scale 1.
[[nodiscard]] float px(float length);

[[nodiscard]] Colour mix(Colour from, Colour to, float share);
[[nodiscard]] Colour faded(Colour colour, float opacity);
[[nodiscard]] Colour colour_of(Severity severity);
[[nodiscard]] Colour colour_of(Op op);

}  // namespace lockstep::viewer
