#include "viewer/ui/window.hpp"

#include <algorithm>
#include <utility>

#include "viewer/ui/compat.hpp"
#include "viewer/ui/theme.hpp"

namespace lockstep::viewer {
namespace {

// ImGui's clipboard functions take another first argument in each version.
Window* clipboard_owner = nullptr;

}  // namespace

Window::~Window() {
    if (is_drawing()) ImGui::DestroyContext();
}

void Window::close() {
    closing_ = true;
    wake();
}

void Window::begin_frame(float scale) {
    if (scale != scale_) set_scale(scale);
    ImGuiIO& io = ImGui::GetIO();
    const Surface size = surface();
    io.DisplaySize = {size.width, size.height};
    const auto now = std::chrono::steady_clock::now();
    io.DeltaTime = std::max(1e-5F, std::chrono::duration<float>{now - std::exchange(last_frame_, now)}.count());
}

// Before 1.92 fonts are baked at one size. A new context is the one way to change it that suits every version.
void Window::set_scale(float scale) {
    if (is_drawing()) {
        stop_drawing();
        ImGui::DestroyContext();
    }
    scale_ = scale;
    ImGui::CreateContext();
    ImGuiIO& io = ImGui::GetIO();
    io.IniFilename = nullptr;
    io.ConfigInputTextCursorBlink = false;  // an idle window draws no frames
    clipboard_owner = this;
    compat::set_clipboard_functions(
        [](auto*) {
            static std::string text;
            text = clipboard_owner->clipboard();
            return text.c_str();
        },
        [](auto*, const char* text) { clipboard_owner->set_clipboard(text); });
    load_fonts(fonts_, scale);
    start_drawing();
}

}  // namespace lockstep::viewer
