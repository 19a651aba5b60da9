#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "model/error.hpp"
#include "viewer/ui/keyboard.hpp"

struct GLFWwindow;

namespace lockstep::viewer {

class NoDisplay : public Error {
public:
    using Error::Error;
};

// The program's one window, with its OpenGL and Dear ImGui contexts.
class Window {
public:
    // Throws NoDisplay. The window starts hidden.
    Window();
    Window(const Window&) = delete;
    Window& operator=(const Window&) = delete;
    ~Window();

    // Sizes are in pixels.
    void show(int width, int height, bool fit_monitor);
    // Draws into memory from now on, at any size.
    void draw_off_screen(int width, int height);
    // Of what was drawn last. Throws Error.
    static void save_picture(const std::string& path);

    // What the desktop asks for, or 2 on a 4K monitor that asks for nothing.
    [[nodiscard]] float monitor_scale() const;
    void set_scale(float scale);
    void set_title(const std::string& title);

    // Returns whether there has been input or a wake(). A negative timeout waits until there is.
    bool wait_for_events(double timeout_s);
    // For any thread.
    void wake();
    [[nodiscard]] bool closing() const;
    // At the latest click or turn of the wheel.
    [[nodiscard]] bool shift_held() const;

    void begin_frame();
    // Draws what ImGui::Render has prepared.
    static void draw();
    // Shows that in the window.
    void present();

    Keyboard keyboard;
    std::vector<std::string> dropped_paths;

private:
    void listen();
    void stop_imgui();

    GLFWwindow* window_ = nullptr;
    std::atomic<bool> stirred_ = true;
    bool shift_at_click_ = false;
    ImVec2 pointer_;
    ImVec2 click_position_;
    int frames_at_click_ = 0;
    float scale_ = 0;
    int picture_width_ = 0;
    int picture_height_ = 0;
    std::string title_;
};

}  // namespace lockstep::viewer
