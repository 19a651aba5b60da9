#include "viewer/ui/keyboard.hpp"

#include <GLFW/glfw3.h>

#include <algorithm>
#include <cctype>
#include <utility>

#include "viewer/ui/compat.hpp"

namespace lockstep::viewer {
namespace {

struct NamedKey {
    int code;
    std::string_view name;
    std::optional<ImGuiKey> editing_key;
};
constexpr NamedKey named_keys[] = {
    {GLFW_KEY_LEFT, "Left", ImGuiKey_LeftArrow},
    {GLFW_KEY_RIGHT, "Right", ImGuiKey_RightArrow},
    {GLFW_KEY_HOME, "Home", ImGuiKey_Home},
    {GLFW_KEY_END, "End", ImGuiKey_End},
    {GLFW_KEY_DELETE, "Delete", ImGuiKey_Delete},
    {GLFW_KEY_BACKSPACE, "Backspace", ImGuiKey_Backspace},
    {GLFW_KEY_ENTER, "Enter", ImGuiKey_Enter},
    {GLFW_KEY_KP_ENTER, "Enter", ImGuiKey_Enter},
    {GLFW_KEY_ESCAPE, "Esc", ImGuiKey_Escape},
    {GLFW_KEY_TAB, "Tab", ImGuiKey_Tab},
    {GLFW_KEY_UP, "Up", {}},
    {GLFW_KEY_DOWN, "Down", {}},
    {GLFW_KEY_PAGE_UP, "PgUp", {}},
    {GLFW_KEY_PAGE_DOWN, "PgDn", {}},
    {GLFW_KEY_F1, "F1", {}},
};
constexpr std::pair<char, ImGuiKey> editing_letters[] = {{'A', ImGuiKey_A}, {'C', ImGuiKey_C}, {'V', ImGuiKey_V},
                                                         {'X', ImGuiKey_X}, {'Y', ImGuiKey_Y}, {'Z', ImGuiKey_Z}};

// The key's letter in the user's layout, or in the US one if that is not Latin.
char letter_of(int key) {
    const char* name = key == GLFW_KEY_UNKNOWN ? nullptr : glfwGetKeyName(key, 0);
    if (name != nullptr && name[0] > ' ' && name[1] == '\0') return static_cast<char>(std::toupper(name[0]));
    return key > ' ' && key <= '~' ? static_cast<char>(key) : '\0';
}

}  // namespace

void Keyboard::on_key(int key, int action, int modifiers) {
    if (action == GLFW_RELEASE) return;
    // Repeats must not pile up behind slow frames.
    skip_character_ = action == GLFW_REPEAT && !queue_.empty();
    if (skip_character_) return;

    Press press{.control = (modifiers & GLFW_MOD_CONTROL) != 0, .shift = (modifiers & GLFW_MOD_SHIFT) != 0};
    press.name = std::string{press.control ? "Ctrl+" : ""} + ((modifiers & GLFW_MOD_ALT) != 0 ? "Alt+" : "");
    if (const auto* named = std::ranges::find(named_keys, key, &NamedKey::code); named != std::end(named_keys)) {
        press.name.append(press.shift ? "Shift+" : "").append(named->name);
        if (press.name != "Ctrl+Enter") press.editing_key = named->editing_key;
    } else if (const char letter = letter_of(key); press.control && letter != '\0') {
        press.name += letter;
        for (const auto& [editing_letter, editing_key] : editing_letters) {
            if (letter == editing_letter) press.editing_key = editing_key;
        }
    } else {
        return;
    }
    queue_.push_back(press);
}

void Keyboard::on_character(unsigned int code_point) {
    if (skip_character_) return;
    Press press{.character = code_point};
    if (code_point <= '~') press.name = code_point == ' ' ? "Space" : std::string(1, static_cast<char>(code_point));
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
