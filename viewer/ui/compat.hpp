#pragma once

#include <imgui.h>

// What differs between Dear ImGui 1.86 and 1.92.
namespace lockstep::viewer::compat {

#if IMGUI_VERSION_NUM >= 19200
inline void push_font(ImFont* font) { ImGui::PushFont(font, font->LegacySize); }
#else
inline void push_font(ImFont* font) { ImGui::PushFont(font); }
#endif

#if IMGUI_VERSION_NUM >= 19000
inline void begin_padded_child(const char* id, ImVec2 size, ImGuiWindowFlags flags) {
    ImGui::BeginChild(id, size, ImGuiChildFlags_AlwaysUseWindowPadding, flags);
}
#else
inline void begin_padded_child(const char* id, ImVec2 size, ImGuiWindowFlags flags) {
    ImGui::BeginChild(id, size, false, flags | ImGuiWindowFlags_AlwaysUseWindowPadding);
}
#endif

#if IMGUI_VERSION_NUM >= 18900
inline void set_key(ImGuiKey key, bool down, bool control, bool shift) {
    ImGuiIO& io = ImGui::GetIO();
    io.AddKeyEvent(ImGuiMod_Ctrl, control);
    io.AddKeyEvent(ImGuiMod_Shift, shift);
    io.AddKeyEvent(key, down);
}
#else
inline void set_key(ImGuiKey key, bool down, bool control, bool shift) {
    ImGuiIO& io = ImGui::GetIO();
    io.KeyCtrl = control;
    io.KeyShift = shift;
    io.KeysDown[io.KeyMap[key]] = down;
}
#endif

}  // namespace lockstep::viewer::compat
