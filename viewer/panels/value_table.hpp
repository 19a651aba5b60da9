#pragma once

#include "viewer/state/value_grid.hpp"
#include "viewer/ui/widgets.hpp"

namespace lockstep::viewer {

// The buttons that lead to the first NaN and the first difference, and the heat map's scale, as far as they fit.
void draw_value_controls(ValueView& view, Rect row);
// The arrays side by side, with heat maps of all of them as the scrollbar. With `sideways`, the wheel scrolls across.
// Returns how many arrays there was room for.
size_t draw_value_table(ValueView& view, Rect area, bool sideways);

}  // namespace lockstep::viewer
