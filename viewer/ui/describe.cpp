#include "viewer/ui/describe.hpp"

#include <fmt/core.h>

#include <utility>

#include "model/text.hpp"

namespace lockstep::viewer::describe {
namespace {

bool is_enabled = false;
std::string lines;

std::string field(std::string_view text) {
    std::string safe = printable(text);
    std::ranges::replace_if(
        safe, [](char letter) { return letter == '\t' || letter == '\n'; }, ' ');
    return safe;
}

}  // namespace

void enable() { is_enabled = true; }

bool enabled() { return is_enabled; }

void drawn(std::string_view kind, std::string_view text, const Rect& rect) {
    if (!is_enabled) return;
    const ImDrawList& list = *ImGui::GetWindowDrawList();
    const ImVec2 low = list.GetClipRectMin();
    const ImVec2 high = list.GetClipRectMax();
    const Rect seen = rect.within({low.x, low.y, high.x, high.y});
    if (seen.empty()) return;
    lines += fmt::format("{}\t{}\t{:.0f}\t{:.0f}\t{:.0f}\t{:.0f}\n", kind, field(text), seen.left, seen.top, seen.right,
                         seen.bottom);
}

void state(std::string_view key, std::string_view value) {
    if (is_enabled) lines += fmt::format("state\t{}\t{}\n", key, field(value));
}

std::string take() { return std::exchange(lines, {}); }

}  // namespace lockstep::viewer::describe
