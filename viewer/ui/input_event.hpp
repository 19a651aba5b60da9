#pragma once

#include <cstdint>
#include <string>

namespace lockstep::viewer {

// One thing that the user did, in terms of no window system.
struct InputEvent {
    enum class Kind : uint8_t { pointer, pointer_gone, button_down, button_up, wheel, key, character };

    Kind kind = Kind::pointer;
    float x = 0;  // where the pointer is, or how far the wheel turned
    float y = 0;
    uint32_t code = 0;  // the button, or the character
    std::string key;    // "Left" or "PgUp"; with Ctrl, also "O"
    bool control = false;
    bool shift = false;
    bool alt = false;
    bool repeated = false;  // by a key that is held

    [[nodiscard]] bool is_press_of(const char* name, bool with_control) const {
        return kind == Kind::key && key == name && control == with_control;
    }
};

}  // namespace lockstep::viewer
