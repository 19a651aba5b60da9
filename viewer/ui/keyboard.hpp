#pragma once

#include <imgui.h>

#include <deque>
#include <optional>
#include <string>

namespace lockstep::viewer {

// Queues key presses and hands them out frame by frame. Dear ImGui before 1.87 only samples the keys, so it loses
// quick taps when frames are slow, as they are over ssh or without a GPU.
class Keyboard {
public:
    // As GLFW reports them.
    void on_key(int key, int action, int modifiers);
    void on_character(unsigned int code_point);

    // Passes the next presses on to the text field that has the focus, if any. Returns the name of a press that is a
    // shortcut instead, such as "n", "N", "Shift+Left" or "Ctrl+O"; empty if there is none.
    [[nodiscard]] std::string deliver();
    // Holds presses back while a text field takes or loses the focus.
    void pause() { paused_frames_ = 2; }
    [[nodiscard]] bool busy() const { return !queue_.empty() || held_ || paused_frames_ > 0; }

private:
    struct Press {
        std::string name;
        unsigned int character = 0;
        std::optional<ImGuiKey> editing_key;
        bool control = false;
        bool shift = false;
    };

    std::deque<Press> queue_;
    std::optional<ImGuiKey> held_;
    int paused_frames_ = 0;
    bool skip_character_ = false;
};

}  // namespace lockstep::viewer
