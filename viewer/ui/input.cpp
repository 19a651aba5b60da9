#include "viewer/ui/input.hpp"

#include <algorithm>

#include "viewer/ui/compat.hpp"

namespace lockstep::viewer {

using EventKind = InputEvent::Kind;

void Input::add(const std::vector<InputEvent>& events) {
    for (const InputEvent& event : events) {
        // Repeats must not pile up behind slow frames.
        if (!event.repeated || (queue_.empty() && !keyboard.has_presses())) queue_.push_back(event);
    }
}

ImVec2 Input::take_events_of_one_frame() {
    ImVec2 wheel;
    bool moved = false;
    for (; !queue_.empty(); queue_.pop_front()) {
        const InputEvent& event = queue_.front();
        const bool turned = wheel.x != 0 || wheel.y != 0;
        switch (event.kind) {
            case EventKind::key:
            case EventKind::character: keyboard.add(event); break;
            case EventKind::pointer:
            case EventKind::pointer_gone:
                if (turned) return wheel;
                // A drag goes on outside the window.
                if (event.kind == EventKind::pointer_gone && std::ranges::count(buttons_, true) > 0) break;
                pointer_ = event.kind == EventKind::pointer ? ImVec2{event.x, event.y} : ImVec2{-FLT_MAX, -FLT_MAX};
                moved = true;
                break;
            case EventKind::wheel:
                if (keyboard.has_presses() || (turned && event.shift != shift_held_)) return wheel;
                wheel = {wheel.x + event.x, wheel.y + event.y};
                shift_held_ = event.shift;
                break;
            case EventKind::button_down:
            case EventKind::button_up:
                // ImGui learns what is under the pointer a frame before it can be clicked.
                if (moved || turned || keyboard.has_presses()) return wheel;
                if (event.code < buttons_.size()) buttons_[event.code] = event.kind == EventKind::button_down;
                if (event.kind == EventKind::button_down) shift_held_ = event.shift;
                queue_.pop_front();
                // A click may give a text field the focus, or take it away.
                keyboard.pause();
                return wheel;
        }
    }
    return wheel;
}

std::string Input::deliver() {
    const ImVec2 wheel = take_events_of_one_frame();
    compat::set_mouse(pointer_, buttons_, wheel);
    return keyboard.deliver();
}

}  // namespace lockstep::viewer
