#pragma once

#include "viewer/desktop/desktop_window.hpp"

namespace lockstep::viewer {

// Lends the window to a viewer on the options' host until it closes, and connects again when the link is lost. Throws
// Error if no picture comes at all.
void view_remotely(const Options& options, const Settings& settings, DesktopWindow& window);

}  // namespace lockstep::viewer
