#pragma once

#include <imgui.h>

#include <deque>
#include <optional>
#include <string>

#include "viewer/ui/input_event.hpp"

namespace lockstep::viewer {

// Queues key presses and hands them out frame by frame. Dear ImGui before 1.87 only samples the keys, so it loses
// quick taps when frames are slow, as they are without a GPU.
class Keyboard {
public:
    // A key or a character.
    void add(const InputEvent& event);

    // Passes the next presses on to the text field that has the focus, if any. Returns the name of a press that is a
    // shortcut instead, such as "n", "N", "Shift+Left" or "Ctrl+O"; empty if there is none.
    [[nodiscard]] std::string deliver();
    // Holds presses back while a text field takes or loses the focus.
    void pause() { paused_frames_ = 2; }
    [[nodiscard]] bool has_presses() const { return !queue_.empty(); }
    [[nodiscard]] bool busy() const { return has_presses() || held_ || paused_frames_ > 0; }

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
};

}  // namespace lockstep::viewer
