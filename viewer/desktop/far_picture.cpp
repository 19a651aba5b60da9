#include "viewer/desktop/far_picture.hpp"

#define GLFW_INCLUDE_GLEXT
#include <GLFW/glfw3.h>

#include "viewer/ui/compat.hpp"
#include "viewer/ui/paint.hpp"

namespace lockstep::viewer {
namespace {

void draw_batch(ImDrawList& list, const TriangleBatch& batch) {
    list.PushClipRect(batch.clip_min, batch.clip_max, true);
    list.PrimReserve(static_cast<int>(batch.corners.size()), static_cast<int>(batch.vertices.size()));
    for (const uint16_t corner : batch.corners) list.PrimWriteIdx(static_cast<ImDrawIdx>(list._VtxCurrentIdx + corner));
    for (const ImDrawVert& vertex : batch.vertices) list.PrimWriteVtx(vertex.pos, vertex.uv, vertex.col);
    list.PopClipRect();
}

void draw_notice(Rect area, const std::string& notice) {
    const std::vector<std::string> lines = wrap_text(notice, area.width() - px(20), Font::bold);
    Rect bar = area.cut_bottom(static_cast<float>(lines.size()) * px(20) + px(12));
    fill(area, faded(palette().canvas, 0.35F));
    fill(bar, palette().warning);
    describe::drawn("notice", notice, bar);
    bar = bar.inset(px(10), px(6));
    for (const std::string& line : lines) paint_text(bar.cut_top(px(20)), line, palette().on_strong, Font::bold);
}

}  // namespace

FarPicture::FarPicture() {
    glGenTextures(1, &atlas_);
    glBindTexture(GL_TEXTURE_2D, atlas_);
    glTexParameteri(GL_TEXTURE_2D, GL_TEXTURE_MIN_FILTER, GL_LINEAR);
    glTexParameteri(GL_TEXTURE_2D, GL_TEXTURE_MAG_FILTER, GL_LINEAR);
    constexpr GLint white_with_opacity[] = {GL_ONE, GL_ONE, GL_ONE, GL_RED};
    glTexParameteriv(GL_TEXTURE_2D, GL_TEXTURE_SWIZZLE_RGBA, white_with_opacity);
}

FarPicture::~FarPicture() { glDeleteTextures(1, &atlas_); }

void FarPicture::replace(const Frame& frame) {
    drawing_ = decode_drawing(frame.drawing);
    const Atlas& atlas = frame.atlas;
    if (atlas.opacity.empty()) return;
    glBindTexture(GL_TEXTURE_2D, atlas_);
    glPixelStorei(GL_UNPACK_ALIGNMENT, 1);
    glTexImage2D(GL_TEXTURE_2D, 0, GL_R8, atlas.width, atlas.height, 0, GL_RED, GL_UNSIGNED_BYTE, atlas.opacity.data());
}

void FarPicture::draw(const std::string& notice) const {
    const Rect area = Rect::at({0, 0}, ImGui::GetIO().DisplaySize);
    ImGui::SetNextWindowPos(area.min());
    ImGui::SetNextWindowSize(area.size());
    ImGui::Begin("far", nullptr, ImGuiWindowFlags_NoDecoration | ImGuiWindowFlags_NoBackground);
    ImGui::PushClipRect(area.min(), area.max(), false);
    ImDrawList& list = *ImGui::GetWindowDrawList();
    compat::push_texture(list, atlas_);
    for (const TriangleBatch& batch : drawing_) draw_batch(list, batch);
    compat::pop_texture(list);
    if (!notice.empty()) draw_notice(area, notice);
    ImGui::PopClipRect();
    ImGui::End();
}

}  // namespace lockstep::viewer
