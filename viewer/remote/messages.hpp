#pragma once

#include <string>
#include <variant>
#include <vector>

#include "viewer/ui/window.hpp"

// What the desk, which has the window, and the far host, which has the trace and the viewer, say to each other.
namespace lockstep::viewer {

// Raise it with any change to these messages or to a drawing's bytes.
inline constexpr int link_protocol = 1;

// The desk's first message.
struct Request {
    std::string host;
    std::vector<std::string> paths;
    std::string compare;
    std::string tab;
    int32_t finding = 0;
    float scale = 0;
    bool sized = false;
    bool wait = false;
    bool describe = false;
    bool screenshot = false;
    int patience_s = 0;  // with a silent desk
    Surface surface;
    FontFiles fonts;  // a cluster seldom has any
    std::string settings;
    std::vector<std::string> suppressions;  // the text of each file
    std::string bookmark;                   // of the link before, if any
};

// The fonts' glyphs, a byte for each pixel.
struct Atlas {
    int width = 0;
    int height = 0;
    std::string opacity;
};

struct Frame {
    Caption caption;
    std::string drawing;
    Atlas atlas;  // empty if it has not changed
};

// The far host sends no frame until the desk has shown the last.
struct Shown {};
struct Clipboard {
    std::string text;
};
// For the status bar.
struct Remark {
    std::string text;
};
struct KeptSettings {
    std::string text;
};
// The far host's last message.
struct Farewell {
    std::string error;
};

using LinkMessage = std::variant<Request, Surface, InputEvent, Shown, Remark, Clipboard, Frame, KeptSettings, Farewell>;

[[nodiscard]] std::string encode(LinkMessage message);
// Throws Damaged.
[[nodiscard]] LinkMessage decode(std::string_view bytes);

}  // namespace lockstep::viewer
