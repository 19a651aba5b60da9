#pragma once

#include <imgui.h>

#include <algorithm>
#include <cmath>

namespace lockstep::viewer {

// A part of the window. Layouts are made by cutting pieces off one.
struct Rect {
    float left = 0, top = 0, right = 0, bottom = 0;

    [[nodiscard]] static Rect at(ImVec2 corner, ImVec2 size) {
        return {corner.x, corner.y, corner.x + size.x, corner.y + size.y};
    }
    [[nodiscard]] float width() const { return right - left; }
    [[nodiscard]] float height() const { return bottom - top; }
    [[nodiscard]] bool empty() const { return width() < 1 || height() < 1; }
    [[nodiscard]] ImVec2 min() const { return {left, top}; }
    [[nodiscard]] ImVec2 max() const { return {right, bottom}; }
    [[nodiscard]] ImVec2 size() const { return {std::max(1.0F, width()), std::max(1.0F, height())}; }
    [[nodiscard]] ImVec2 centre() const { return {(left + right) / 2, (top + bottom) / 2}; }
    [[nodiscard]] bool contains(ImVec2 point) const {
        return point.x >= left && point.x < right && point.y >= top && point.y < bottom;
    }
    [[nodiscard]] Rect inset(float x, float y) const { return {left + x, top + y, right - x, bottom - y}; }
    [[nodiscard]] Rect between(float from_x, float to_x) const { return {from_x, top, to_x, bottom}; }
    [[nodiscard]] Rect within(const Rect& bounds) const {
        return {std::max(left, bounds.left), std::max(top, bounds.top), std::min(right, bounds.right),
                std::min(bottom, bounds.bottom)};
    }
    [[nodiscard]] Rect middle(float new_height) const {
        const float new_top = std::round(centre().y - new_height / 2);
        return {left, new_top, right, new_top + new_height};
    }

    Rect cut_left(float amount) {
        const float old = left;
        left = std::min(right, left + std::round(amount));
        return {old, top, left, bottom};
    }
    Rect cut_right(float amount) {
        const float old = right;
        right = std::max(left, right - std::round(amount));
        return {right, top, old, bottom};
    }
    Rect cut_top(float amount) {
        const float old = top;
        top = std::min(bottom, top + std::round(amount));
        return {left, old, right, top};
    }
    Rect cut_bottom(float amount) {
        const float old = bottom;
        bottom = std::max(top, bottom - std::round(amount));
        return {left, bottom, right, old};
    }
};

}  // namespace lockstep::viewer
