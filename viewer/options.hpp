#pragma once

#include <optional>
#include <string>
#include <vector>

#include "viewer/state/session.hpp"

namespace lockstep::viewer {

struct Options {
    std::vector<std::string> paths;
    std::string screenshot;
    int width = 0;  // in pixels; 0 if not given
    int height = 0;
    float scale = 0;
    std::optional<bool> dark;
    std::optional<View> view;
    int32_t finding = 0;
    std::string compare;
    bool wait = false;
    bool probe = false;
    bool help = false;
    std::string describe;
    std::string frame_log;
};

extern const char* const usage;
// Throws Error.
[[nodiscard]] Options parse_options(int argc, char** argv);

}  // namespace lockstep::viewer
