#pragma once

#include <optional>

#include "model/error.hpp"
#include "viewer/options.hpp"
#include "viewer/ui/window.hpp"

struct GLFWwindow;
struct GLFWcursor;

namespace lockstep::viewer {

class NoDisplay : public Error {
public:
    using Error::Error;
};

// The program's one window on this machine's display, with its OpenGL context. For --screenshot, it draws into memory.
class DesktopWindow final : public Window {
public:
    // Throws NoDisplay. The window starts hidden, and appears with its first frame.
    DesktopWindow(const Options& options, const Settings& settings);
    ~DesktopWindow() override;

    bool wait_for_events(double timeout_s) override;
    void wake() override;
    [[nodiscard]] Surface surface() const override;
    // Throws Error if a screenshot or the description cannot be written.
    void present(const Caption& caption) override;
    void keep(const Settings& settings) override { settings.save(); }
    [[nodiscard]] std::string clipboard() override;
    void set_clipboard(const std::string& text) override;

    bool needs_repainting = false;  // since the last present()

private:
    void start_drawing() override;
    void stop_drawing() override;
    void resize(const Settings& settings);
    void draw_off_screen();
    [[nodiscard]] float monitor_scale() const;
    void listen();
    void save_picture(const std::string& path);
    void set_cursor(int cursor);

    const Options& options_;
    GLFWwindow* window_ = nullptr;
    std::atomic<bool> stirred_ = true;
    std::optional<Surface> off_screen_;
    bool shown_ = false;
    bool key_repeats_ = false;
    std::string title_;
    int cursor_ = 0;
    GLFWcursor* cursor_shape_ = nullptr;
};

}  // namespace lockstep::viewer
