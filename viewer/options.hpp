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
    bool describe = false;
    std::string description_path;
    std::string frame_log;

    std::string host;         // that has the paths, as the user wrote it; empty for this one
    std::string destination;  // the same for ssh
    std::string ssh;
    std::string remote_command;
    int timeout_s = 30;

    [[nodiscard]] float scale_on(float monitor_scale) const { return scale != 0 ? scale : monitor_scale; }
};

extern const char* const usage;
// These throw Error.
[[nodiscard]] Options parse_options(int argc, char** argv);
[[nodiscard]] View view_named(std::string_view name);

}  // namespace lockstep::viewer
