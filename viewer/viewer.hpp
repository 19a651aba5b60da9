#pragma once

#include <string>

#include "viewer/options.hpp"
#include "viewer/ui/window.hpp"

namespace lockstep::viewer {

// Takes the picture that the options ask for, or else serves the window until it closes. With a bookmark, that takes
// the place of the options' trace, view and finding. Throws Error.
void run_viewer(const Options& options, const Settings& settings, Window& window, const std::string& bookmark = {});

}  // namespace lockstep::viewer
