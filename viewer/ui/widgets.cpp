#include "viewer/ui/widgets.hpp"

#include <array>
#include <iterator>

#include "model/text.hpp"
#include "viewer/ui/compat.hpp"

namespace lockstep::viewer {
namespace {

Rect last_item() {
    const ImVec2 low = ImGui::GetItemRectMin();
    const ImVec2 high = ImGui::GetItemRectMax();
    return {low.x, low.y, high.x, high.y};
}

struct Pressed {
    bool clicked;
    Colour ink;
};

Pressed button_face(const Rect& rect, std::string_view name, Look look) {
    const Palette& colours = palette();
    const Touch mouse = touch(name, rect);
    const bool lit = mouse.hovered && look != Look::disabled;
    Colour paper = lit ? colours.hovered : colours.raised;
    Colour ink = look == Look::disabled ? colours.faint : colours.text;
    if (look == Look::primary) {
        paper = mix(colours.accent, colours.text, lit ? 0.2F : 0);
        ink = colours.on_strong;
    } else if (look == Look::chosen) {
        paper = faded(colours.accent, lit ? 0.38F : 0.26F);
    } else if (look == Look::quiet && !lit) {
        paper = 0;
        ink = colours.dim;
    }
    fill(rect, paper, px(4));
    describe::drawn(look == Look::disabled ? "disabled" : "button", name, rect);
    return {mouse.clicked && look != Look::disabled, ink};
}

}  // namespace

Region::Region(const char* id, const Rect& rect, ImGuiWindowFlags flags) {
    ImGui::SetCursorScreenPos(rect.min());
    compat::begin_padded_child(id, rect.size(), flags);
}

Overlay::Overlay(std::string_view title, float width, float height) {
    const Rect screen = Rect::at({0, 0}, ImGui::GetIO().DisplaySize);
    ImGui::SetNextWindowPos(screen.min());
    ImGui::SetNextWindowSize(screen.size());
    ImGui::Begin("overlay", nullptr,
                 ImGuiWindowFlags_NoDecoration | ImGuiWindowFlags_NoMove | ImGuiWindowFlags_NoBackground |
                     ImGuiWindowFlags_NoScrollWithMouse);
    const Rect box = screen.inset(std::round(std::max(px(8), (screen.width() - px(width)) / 2)), 0)
                         .middle(std::min(px(height), screen.height() - px(16)));
    ImGui::GetWindowDrawList()->PushClipRectFullScreen();
    fill(screen, IM_COL32(0, 0, 0, 130));
    ImGui::GetWindowDrawList()->PopClipRect();
    fill(box, palette().panel, px(8));
    outline(box, palette().hovered, px(1), px(8));
    dismissed = ImGui::IsMouseClicked(ImGuiMouseButton_Left) && !box.contains(ImGui::GetMousePos());
    content = box.inset(px(18), px(14));
    paint_text(content.cut_top(px(28)), title, palette().text, Font::title);
    content.cut_top(px(8));
}

void write(std::string_view text, Colour colour, Font font) {
    compat::push_font(face(font).font);
    ImGui::PushStyleColor(ImGuiCol_Text, colour);
    for (size_t start = 0; start < text.size();) {
        const size_t end = std::min(text.find('\n', start), text.size());
        const std::string_view paragraph = text.substr(start, end - start);
        // ImGui's own wrapping would break "solver.c:36" at the dot.
        std::string lines;
        for (const std::string& line : wrap_text(paragraph, ImGui::GetContentRegionAvail().x, font))
            lines.append(lines.empty() ? "" : "\n").append(line);
        ImGui::TextUnformatted(lines.c_str());
        describe::drawn("text", paragraph, last_item());
        start = end + 1;
    }
    ImGui::PopStyleColor();
    ImGui::PopFont();
}

Colour waiting_ink() { return mix(palette().waiting, palette().text, 0.3F); }

void heading(std::string_view text) {
    if (ImGui::GetCursorPosY() > ImGui::GetStyle().WindowPadding.y) ImGui::Dummy({0, px(2)});
    paint_text(next_row(px(18)), text, palette().dim, Font::bold);
}

Rect next_row(float height) {
    ImGui::Dummy({ImGui::GetContentRegionAvail().x, height});
    return last_item();
}

void tooltip(std::string_view text) {
    if (text.empty()) return;
    const size_t first_end = std::min(text.find('\n'), text.size());
    float width = 0;
    for (size_t start = 0; start < text.size();) {
        const size_t end = std::min(text.find('\n', start), text.size());
        width = std::max(width, text_width(text.substr(start, end - start), start == 0 ? Font::bold : Font::body));
        start = end + 1;
    }
    ImGui::SetNextWindowSize({std::min(width, px(520)) + 2 * ImGui::GetStyle().WindowPadding.x + px(2), 0});
    ImGui::BeginTooltip();
    write(text.substr(0, first_end), palette().text, first_end < text.size() ? Font::bold : Font::body);
    if (first_end < text.size()) write(text.substr(first_end + 1), palette().dim);
    ImGui::EndTooltip();
}

void explain(std::string_view text) {
    if (ImGui::IsItemHovered() && !ImGui::IsItemActive()) tooltip(text);
}

Touch touch(std::string_view id, const Rect& rect) {
    ImGui::SetCursorScreenPos(rect.min());
    ImGui::PushID(static_cast<int>(std::hash<std::string_view>{}(id)));
    const bool clicked = ImGui::InvisibleButton("touch", rect.size());
    ImGui::PopID();
    return {ImGui::IsItemHovered(), clicked, ImGui::IsItemActive()};
}

ListRow list_row(int id, float height, bool selected) {
    ImGui::PushID(id);
    ListRow row;
    row.clicked = ImGui::InvisibleButton("row", {std::max(1.0F, ImGui::GetContentRegionAvail().x), height});
    ImGui::PopID();
    row.rect = last_item();
    row.visible = ImGui::IsItemVisible();
    row.hovered = ImGui::IsItemHovered();
    const Rect back = row.rect.inset(-px(5), -px(2));
    if (selected || row.hovered) fill(back, selected ? faded(palette().accent, 0.2F) : palette().raised, px(4));
    return row;
}

float button_width(std::string_view label) { return text_width(label) + px(20); }

bool button(const Rect& rect, std::string_view label, Look look) {
    const Pressed pressed = button_face(rect, label, look);
    paint_text(rect.inset(px(4), 0), label, pressed.ink, Font::body, Align::centre);
    return pressed.clicked;
}

bool icon_button(const Rect& rect, std::string_view name, Icon icon, Look look) {
    const Pressed pressed = button_face(rect, name, look);
    paint_icon(rect.centre(), icon, pressed.ink, 13);
    return pressed.clicked;
}

bool button_left(Rect& row, std::string_view label, Look look) {
    const Rect place = row.cut_left(button_width(label)).middle(px(24));
    row.cut_left(px(6));
    return !place.empty() && button(place, label, look);
}

bool button_right(Rect& row, std::string_view label, Look look) {
    const Rect place = row.cut_right(button_width(label)).middle(px(24));
    row.cut_right(px(6));
    return !place.empty() && button(place, label, look);
}

bool tab(Rect& row, std::string_view label, bool active, Colour badge) {
    Rect place = row.cut_left(text_width(label, Font::bold) + px(badge != 0 ? 32 : 20));
    // A button may have the same label.
    const Touch mouse = touch("tab " + std::string{label}, place);
    describe::drawn("tab", label, place);
    if (active) fill(Rect{place}.cut_bottom(px(2)).inset(px(6), 0), palette().accent);
    if (badge != 0) paint_icon({place.cut_right(px(12)).left, place.centre().y}, Icon::dot, badge, 12);
    paint_text(place, label, active || mouse.hovered ? palette().text : palette().dim, active ? Font::bold : Font::body,
               Align::centre);
    return mouse.clicked;
}

FieldEvent text_field(const Rect& rect, const char* id, std::string& text, std::string_view hint, bool focus) {
    std::array<char, 4096> buffer{};
    text.copy(buffer.data(), buffer.size() - 1);
    const Rect place = rect.middle(ImGui::GetFrameHeight());
    ImGui::SetCursorScreenPos(place.min());
    ImGui::SetNextItemWidth(place.size().x);
    if (focus) ImGui::SetKeyboardFocusHere();
    ImGui::PushID(id);
    FieldEvent event;
    event.entered = ImGui::InputText("##field", buffer.data(), buffer.size(), ImGuiInputTextFlags_EnterReturnsTrue);
    ImGui::PopID();
    event.changed = text != buffer.data();
    text = buffer.data();
    if (ImGui::IsItemActive()) outline(place, palette().accent, px(1), px(4));
    if (text.empty()) paint_text(place.inset(px(8), 0), hint, palette().faint);
    describe::drawn("field", id, place);
    return event;
}

int drop_down(const Rect& rect, const char* id, int current, int count,
              const std::function<std::string(int)>& name_of) {
    Rect place = rect.middle(px(24));
    if (button_face(place, id, Look::plain).clicked) ImGui::OpenPopup(id);
    const float row_height = px(19);
    const float row_pitch = row_height + ImGui::GetStyle().ItemSpacing.y;
    ImGui::SetNextWindowPos({place.left, place.bottom + px(2)});
    ImGui::SetNextWindowSize({std::max(place.width(), px(count > 6 ? 320 : 0)),
                              row_pitch * static_cast<float>(std::min(count, 14)) + px(12)});
    int chosen = -1;
    if (ImGui::BeginPopup(id)) {
        ImGuiListClipper clipper;
        clipper.Begin(count, row_pitch);
        while (clipper.Step()) {
            for (int index = clipper.DisplayStart; index < clipper.DisplayEnd; ++index) {
                const ListRow row = list_row(index, row_height, index == current);
                paint_text(row.rect, name_of(index), palette().text);
                if (row.clicked) chosen = index;
            }
        }
        if (chosen >= 0) ImGui::CloseCurrentPopup();
        ImGui::EndPopup();
    }
    paint_icon(place.cut_right(px(22)).centre(), Icon::open, palette().dim, 9);
    place.cut_left(px(8));
    paint_text(place, name_of(current), palette().text);
    return chosen;
}

void progress_bar(const Rect& rect, double fraction) {
    Rect bar = rect.middle(px(6));
    fill(bar, palette().hovered, px(3));
    const auto share = static_cast<float>(std::clamp(fraction, 0.04, 1.0));
    fill(bar.cut_left(bar.width() * share), palette().accent, px(3));
    describe::drawn("progress", "", rect);
}

float divider(const char* id, const Rect& rect) {
    const bool upright = rect.height() > rect.width();
    const Touch mouse = touch(id, rect);
    const bool lit = mouse.hovered || mouse.held;
    if (lit) ImGui::SetMouseCursor(upright ? ImGuiMouseCursor_ResizeEW : ImGuiMouseCursor_ResizeNS);
    const Colour colour = lit ? palette().accent : palette().border;
    const float thickness = px(lit ? 2 : 1);
    fill(upright ? Rect{rect}.cut_right(thickness) : Rect{rect}.cut_top(thickness), colour);
    describe::drawn("divider", id, rect);
    if (!mouse.held || !ImGui::IsMousePosValid()) return 0;
    return upright ? ImGui::GetMousePos().x - rect.centre().x : ImGui::GetMousePos().y - rect.centre().y;
}

void paint_columns(Rect row, std::initializer_list<std::string_view> texts, float column_width, Colour colour,
                   Font font) {
    for (auto text = std::rbegin(texts); text != std::prev(std::rend(texts)); ++text) {
        paint_text(row.cut_right(column_width), *text, colour, font, Align::right);
    }
    paint_text(row, *texts.begin(), colour, font);
}

}  // namespace lockstep::viewer
