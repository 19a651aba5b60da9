#pragma once

#include <imgui.h>

#include <iterator>
#include <span>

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
    io.KeyMap[key] = key % 512;  // from 1.87 on, the keys' own numbers start there
    io.KeysDown[io.KeyMap[key]] = down;
}
#endif

inline void set_mouse(ImVec2 position, std::span<const bool> buttons, ImVec2 wheel) {
    ImGuiIO& io = ImGui::GetIO();
#if IMGUI_VERSION_NUM >= 18700
    io.ConfigInputTrickleEventQueue = false;
    io.AddMousePosEvent(position.x, position.y);
    for (int button = 0; button < std::ssize(buttons); ++button) io.AddMouseButtonEvent(button, buttons[button]);
    io.AddMouseWheelEvent(wheel.x, wheel.y);
#else
    io.MousePos = position;
    for (int button = 0; button < std::ssize(buttons); ++button) io.MouseDown[button] = buttons[button];
    io.MouseWheelH = wheel.x;
    io.MouseWheel = wheel.y;
#endif
}

inline void set_clipboard_functions(auto get, auto set) {
#if IMGUI_VERSION_NUM >= 19110
    ImGui::GetPlatformIO().Platform_GetClipboardTextFn = get;
    ImGui::GetPlatformIO().Platform_SetClipboardTextFn = set;
#else
    ImGui::GetIO().GetClipboardTextFn = get;
    ImGui::GetIO().SetClipboardTextFn = set;
#endif
}

#if IMGUI_VERSION_NUM >= 19200
inline void push_texture(ImDrawList& list, unsigned int name) { list.PushTexture(ImTextureID{name}); }
inline void pop_texture(ImDrawList& list) { list.PopTexture(); }
#else
inline void push_texture(ImDrawList& list, unsigned int name) { list.PushTextureID((ImTextureID)(size_t)name); }
inline void pop_texture(ImDrawList& list) { list.PopTextureID(); }
#endif

}  // namespace lockstep::viewer::compat
