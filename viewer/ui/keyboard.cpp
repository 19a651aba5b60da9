#include "viewer/ui/keyboard.hpp"

#include <string_view>
#include <utility>

#include "viewer/ui/compat.hpp"

namespace lockstep::viewer {
namespace {

constexpr std::pair<std::string_view, ImGuiKey> editing_keys[] = {{"Left", ImGuiKey_LeftArrow},
                                                                  {"Right", ImGuiKey_RightArrow},
                                                                  {"Home", ImGuiKey_Home},
                                                                  {"End", ImGuiKey_End},
                                                                  {"Delete", ImGuiKey_Delete},
                                                                  {"Backspace", ImGuiKey_Backspace},
                                                                  {"Enter", ImGuiKey_Enter},
                                                                  {"Esc", ImGuiKey_Escape},
                                                                  {"Tab", ImGuiKey_Tab},
                                                                  {"A", ImGuiKey_A},
                                                                  {"C", ImGuiKey_C},
                                                                  {"V", ImGuiKey_V},
                                                                  {"X", ImGuiKey_X},
                                                                  {"Y", ImGuiKey_Y},
                                                                  {"Z", ImGuiKey_Z}};

}  // namespace

void Keyboard::add(const InputEvent& event) {
    if (event.kind == InputEvent::Kind::character) {
        Press press{.character = event.code};
        if (event.code <= '~') press.name = event.code == ' ' ? "Space" : std::string(1, static_cast<char>(event.code));
        return queue_.push_back(press);
    }
    Press press{.control = event.control, .shift = event.shift};
    press.name.append(event.control ? "Ctrl+" : "").append(event.alt ? "Alt+" : "");
    press.name.append(event.shift && event.key.size() > 1 ? "Shift+" : "").append(event.key);
    for (const auto& [name, key] : editing_keys) {
        if (name == event.key && press.name != "Ctrl+Enter") press.editing_key = key;
    }
    queue_.push_back(press);
}

std::string Keyboard::deliver() {
    if (held_) {
        compat::set_key(*held_, false, false, false);
        held_.reset();
        return {};
    }
    if (paused_frames_ > 0) {
        --paused_frames_;
        return {};
    }
    if (queue_.empty()) return {};

    ImGuiIO& io = ImGui::GetIO();
    if (io.WantTextInput && queue_.front().character != 0) {
        for (; !queue_.empty() && queue_.front().character != 0; queue_.pop_front()) {
            io.AddInputCharacter(queue_.front().character);
        }
        return {};
    }
    const Press press = queue_.front();
    queue_.pop_front();
    if (!io.WantTextInput || !press.editing_key) return press.name;
    held_ = press.editing_key;
    compat::set_key(*held_, true, press.control, press.shift);
    if (press.name == "Enter" || press.name == "Esc" || press.name.ends_with("Tab")) pause();
    // Esc also closes the dialog that the field is in.
    return press.name == "Esc" ? "Field+Esc" : "";
}

}  // namespace lockstep::viewer
