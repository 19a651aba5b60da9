#pragma once

#include <string>
#include <vector>

namespace lockstep::viewer {

// What is remembered between starts. Sizes are in pixels at scale 1.
struct Settings {
    bool dark = true;
    float zoom = 1;  // on top of the monitor's own scale
    float window_width = 1280;
    float window_height = 720;
    float findings_width = 300;
    float details_share = 0.45F;  // of the height, for the Inspector and Replay
    float pages_share = 0;        // of the Inspector's width; 0 for all that the arguments leave
    std::vector<std::string> recent;

    // What cannot be read keeps its default.
    [[nodiscard]] static Settings parse(const std::string& text);
    [[nodiscard]] std::string text() const;
    // From $XDG_CONFIG_HOME/lockstep/viewer.conf.
    [[nodiscard]] static Settings load();
    // Gives up quietly: a read-only home is no reason to stop.
    void save() const;
    void remember(const std::string& path);
    bool operator==(const Settings&) const = default;
};

}  // namespace lockstep::viewer
