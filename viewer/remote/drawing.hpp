#pragma once

#include <imgui.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// A frame's triangles, in a form that no version of Dear ImGui decides and that compresses well.
namespace lockstep::viewer {

struct TriangleBatch {
    ImVec2 clip_min;
    ImVec2 clip_max;
    std::vector<ImDrawVert> vertices;
    std::vector<uint16_t> corners;  // three for each triangle
};
using Drawing = std::vector<TriangleBatch>;

[[nodiscard]] std::string encode_drawing(const ImDrawData& drawn);
// Throws Damaged, so that every corner of the result is one of its batch's vertices.
[[nodiscard]] Drawing decode_drawing(std::string_view bytes);

}  // namespace lockstep::viewer
