#pragma once

#include <array>
#include <cfloat>
#include <deque>
#include <string>
#include <vector>

#include "viewer/ui/input_event.hpp"
#include "viewer/ui/keyboard.hpp"

namespace lockstep::viewer {

// Hands events to Dear ImGui frame by frame, in their order. Behind a slow frame or link, many arrive at once.
class Input {
public:
    void add(const std::vector<InputEvent>& events);
    // Returns the shortcut for this frame, as Keyboard::deliver does.
    [[nodiscard]] std::string deliver();
    [[nodiscard]] bool busy() const { return !queue_.empty() || keyboard.busy(); }
    // At the latest click or turn of the wheel.
    [[nodiscard]] bool shift_held() const { return shift_held_; }

    Keyboard keyboard;

private:
    // Returns how far the wheel has turned.
    ImVec2 take_events_of_one_frame();

    std::deque<InputEvent> queue_;
    ImVec2 pointer_{-FLT_MAX, -FLT_MAX};
    std::array<bool, 3> buttons_{};
    bool shift_held_ = false;
};

}  // namespace lockstep::viewer
