#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>

#include "viewer/ui/paint.hpp"

// Controls and flowing text. ImGui reads "##" in labels and "%" in formats, so no text here is passed as either.
namespace lockstep::viewer {

// A child window that covers a rectangle, for content that flows and scrolls.
class Region {
public:
    Region(const char* id, const Rect& rect, ImGuiWindowFlags flags = 0);
    Region(const Region&) = delete;
    Region& operator=(const Region&) = delete;
    ~Region() { ImGui::EndChild(); }
};

// A box in front of the dimmed window.
class Overlay {
public:
    Overlay(std::string_view title, float width, float height);
    Overlay(const Overlay&) = delete;
    Overlay& operator=(const Overlay&) = delete;
    ~Overlay() { ImGui::End(); }

    Rect content;
    bool dismissed = false;  // by a click beside it
};

// Text that wraps, at the cursor.
void write(std::string_view text, Colour colour, Font font = Font::body);
// The colour of waiting, for text: amber itself is too pale on the light theme.
[[nodiscard]] Colour waiting_ink();
void heading(std::string_view text);
// Takes a row at the cursor, as wide as there is room.
Rect next_row(float height);

// The first line is bold.
void tooltip(std::string_view text);
// For the control just placed.
void explain(std::string_view text);

struct Touch {
    bool hovered = false;
    bool clicked = false;
    bool held = false;
};
// Makes a rectangle answer the mouse. It moves the cursor.
Touch touch(std::string_view id, const Rect& rect);
// A row at the cursor that lights up and can be clicked. The caller paints its content.
struct ListRow {
    Rect rect;
    bool visible = false;
    bool hovered = false;
    bool clicked = false;
};
ListRow list_row(int id, float height, bool selected);

enum class Look : uint8_t { plain, primary, chosen, quiet, disabled };
[[nodiscard]] float button_width(std::string_view label);
bool button(const Rect& rect, std::string_view label, Look look = Look::plain);
bool icon_button(const Rect& rect, std::string_view name, Icon icon, Look look = Look::plain);
// These cut the control and a gap off the left or the right of a row.
bool button_left(Rect& row, std::string_view label, Look look = Look::plain);
bool button_right(Rect& row, std::string_view label, Look look = Look::plain);
bool tab(Rect& row, std::string_view label, bool active, Colour badge = 0);

struct FieldEvent {
    bool changed = false;
    bool entered = false;
};
FieldEvent text_field(const Rect& rect, const char* id, std::string& text, std::string_view hint, bool focus = false);
// Returns the index that was chosen in this frame, or -1.
int drop_down(const Rect& rect, const char* id, int current, int count, const std::function<std::string(int)>& name_of);
void progress_bar(const Rect& rect, double fraction);
// Returns how far the divider has been dragged from the middle of `rect`.
float divider(const char* id, const Rect& rect);

// Paints a table's heading or row: the first column takes the room that the others, which are right-aligned, leave.
void paint_columns(Rect row, std::initializer_list<std::string_view> texts, float column_width, Colour colour,
                   Font font = Font::body);

}  // namespace lockstep::viewer
