#pragma once

#include <string>

namespace lockstep::viewer {

// The user's name for this host, if the window is on another one. It is set before the viewer starts.
inline std::string far_host;

// A path of this host, as the user would write it at the desk.
[[nodiscard]] inline std::string with_host(const std::string& path) {
    return far_host.empty() ? path : far_host + ":" + path;
}

}  // namespace lockstep::viewer
