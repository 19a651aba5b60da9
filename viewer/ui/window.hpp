#pragma once

#include <atomic>
#include <chrono>
#include <string>
#include <vector>

#include "viewer/state/settings.hpp"
#include "viewer/ui/fonts.hpp"
#include "viewer/ui/input_event.hpp"

namespace lockstep::viewer {

struct Surface {
    float width = 0;  // in the pointer's units
    float height = 0;
    float monitor_scale = 1;  // what the desktop asks for, or 2 on a 4K monitor that asks for nothing

    bool operator==(const Surface&) const = default;
};

// What goes with a frame's picture.
struct Caption {
    std::string title;
    int cursor = 0;            // an ImGuiMouseCursor
    std::string description;   // for --describe
    std::string picture_path;  // where to save it, if anywhere
    std::string bookmark;      // from which another viewer can come back to this place

    bool operator==(const Caption&) const = default;
};

// Where the viewer's frames go and its input comes from: this machine's desktop, or one at the other end of ssh.
// It owns the program's Dear ImGui context.
class Window {
public:
    explicit Window(FontFiles fonts) : fonts_{std::move(fonts)} {}
    Window(const Window&) = delete;
    Window& operator=(const Window&) = delete;
    virtual ~Window();

    // Returns whether there has been input or a wake(). A negative timeout waits until there is.
    virtual bool wait_for_events(double timeout_s) = 0;
    // These two are for any thread.
    virtual void wake() = 0;
    void close();
    [[nodiscard]] bool closing() const { return closing_; }

    [[nodiscard]] virtual Surface surface() const = 0;
    [[nodiscard]] const FontFiles& fonts() const { return fonts_; }
    // Comes before ImGui::NewFrame.
    void begin_frame(float scale);
    // Shows what ImGui::Render has prepared.
    virtual void present(const Caption& caption) = 0;

    // For the next start.
    virtual void keep(const Settings& settings) = 0;
    [[nodiscard]] virtual std::string clipboard() = 0;
    virtual void set_clipboard(const std::string& text) = 0;

    std::vector<InputEvent> events;
    std::vector<std::string> dropped_paths;
    std::string news;  // for the status bar

protected:
    // Called around the life of each ImGui context but the last, which the destructor ends without stop_drawing.
    virtual void start_drawing() = 0;
    virtual void stop_drawing() {}
    [[nodiscard]] bool is_drawing() const { return scale_ != 0; }

private:
    void set_scale(float scale);

    FontFiles fonts_;
    std::atomic<bool> closing_ = false;
    float scale_ = 0;
    std::chrono::steady_clock::time_point last_frame_ = std::chrono::steady_clock::now();
};

}  // namespace lockstep::viewer
