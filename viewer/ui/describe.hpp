#pragma once

#include <string>
#include <string_view>

#include "viewer/ui/rect.hpp"

// With --describe, each frame is also written as text, a line for each thing drawn: its kind, its text and its
// rectangle, apart by tabs. Scripts and tests find their way around the window with it.
namespace lockstep::viewer::describe {

void enable();
[[nodiscard]] bool enabled();
// Leaves out what the current clip rectangle hides.
void drawn(std::string_view kind, std::string_view text, const Rect& rect);
void state(std::string_view key, std::string_view value);
// The lines since the last call.
[[nodiscard]] std::string take();

}  // namespace lockstep::viewer::describe
