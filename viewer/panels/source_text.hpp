#pragma once

#include <optional>
#include <span>

#include "viewer/panels/panels.hpp"

namespace lockstep::viewer {

// A site's file in colour, with its line marked and long lines wrapped; or why there is none.
void paint_source(Document& document, const Site& site, const Rect& area, Colour mark);
// The same with a scrollbar. `reveal` scrolls to the site's line.
void draw_source(Document& document, const Site& site, const Rect& area, Colour mark, bool reveal);

// One frame of a stack, in a list.
void paint_frame_row(const Site& site, ListRow row);
// A path from its outermost frame to its innermost. `frames` has the innermost first. Returns the one that was clicked.
[[nodiscard]] std::optional<size_t> draw_trail(std::span<const Site* const> frames, size_t chosen, Rect row);

}  // namespace lockstep::viewer
