#include "viewer/ui/theme.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <string>

#include "viewer/ui/fonts.hpp"

namespace lockstep::viewer {
namespace {

constexpr Colour rgb(uint32_t hex) { return IM_COL32(hex >> 16, hex >> 8 & 0xff, hex & 0xff, 0xff); }

constexpr Palette dark_palette{.canvas = rgb(0x14161b),
                               .panel = rgb(0x1c1f26),
                               .raised = rgb(0x292d37),
                               .hovered = rgb(0x363c49),
                               .border = rgb(0x313642),
                               .text = rgb(0xe8ebf0),
                               .dim = rgb(0xa3abba),
                               .faint = rgb(0x727b8c),
                               .accent = rgb(0x56b4e9),
                               .error = rgb(0xff7847),
                               .warning = rgb(0xf0d442),
                               .good = rgb(0x2fc79c),
                               .on_strong = rgb(0x14161b),
                               .waiting = rgb(0xe69f00),
                               .transfer = rgb(0x3d8fd1),
                               .blocked = rgb(0xcc79a7)};
constexpr Palette light_palette{.canvas = rgb(0xffffff),
                                .panel = rgb(0xf4f5f8),
                                .raised = rgb(0xe5e8ee),
                                .hovered = rgb(0xd5dae3),
                                .border = rgb(0xd0d5de),
                                .text = rgb(0x1a1e26),
                                .dim = rgb(0x4f5868),
                                .faint = rgb(0x7d8696),
                                .accent = rgb(0x0072b2),
                                .error = rgb(0xc4410c),
                                .warning = rgb(0x8f6c00),
                                .good = rgb(0x007a5a),
                                .on_strong = rgb(0xffffff),
                                .waiting = rgb(0xe69f00),
                                .transfer = rgb(0x4a9bd9),
                                .blocked = rgb(0xcc79a7)};

const Palette* current_palette = &dark_palette;
float current_scale = 1;
std::array<Face, static_cast<size_t>(Font::title) + 1> faces;

Face load_face(const std::string& file, float size) {
    // Latin, Greek, Cyrillic, punctuation and the sign for a missing glyph.
    static constexpr ImWchar ranges[] = {0x20, 0x17f, 0x370, 0x3ff, 0x400, 0x45f, 0x2010, 0x2026, 0xfffd, 0xfffd, 0};
    ImFontConfig config;
    config.SizePixels = px(size);
    config.OversampleH = current_scale < 1.5F ? 2 : 1;
    ImFontAtlas& atlas = *ImGui::GetIO().Fonts;
    if (file.empty()) return {atlas.AddFontDefault(&config), config.SizePixels};
    config.FontDataOwnedByAtlas = false;
    ImFont* font = atlas.AddFontFromMemoryTTF(const_cast<char*>(file.data()), static_cast<int>(file.size()),
                                              config.SizePixels, &config, ranges);
    return {font, config.SizePixels};
}

void set_sizes(ImGuiStyle& style) {
    style.WindowPadding = {px(10), px(8)};
    style.FramePadding = {px(8), px(4)};
    style.ItemSpacing = {px(6), px(5)};
    style.ItemInnerSpacing = {px(5), px(4)};
    style.CellPadding = {px(7), px(2)};
    style.IndentSpacing = px(16);
    style.ScrollbarSize = px(11);
    style.GrabMinSize = px(14);
    style.FrameRounding = style.GrabRounding = style.PopupRounding = style.ScrollbarRounding = px(4);
    style.WindowBorderSize = 0;
    style.PopupBorderSize = 1;
}

}  // namespace

void load_fonts(const FontFiles& files, float scale) {
    current_scale = scale;
    const auto& [body, bold, mono] = files;
    faces = {load_face(body, 16), load_face(bold, 16), load_face(body, 14), load_face(mono, 14), load_face(bold, 21)};
}

void apply_theme(bool dark) {
    current_palette = dark ? &dark_palette : &light_palette;
    const Palette& colours = *current_palette;
    ImGuiStyle& style = ImGui::GetStyle();
    dark ? ImGui::StyleColorsDark(&style) : ImGui::StyleColorsLight(&style);
    set_sizes(style);
    const auto set = [&](Colour colour, std::initializer_list<ImGuiCol> parts) {
        for (const ImGuiCol part : parts) style.Colors[part] = ImGui::ColorConvertU32ToFloat4(colour);
    };
    set(colours.text, {ImGuiCol_Text});
    set(colours.faint, {ImGuiCol_TextDisabled, ImGuiCol_ScrollbarGrabHovered, ImGuiCol_ScrollbarGrabActive});
    set(colours.panel, {ImGuiCol_WindowBg, ImGuiCol_MenuBarBg, ImGuiCol_PopupBg, ImGuiCol_TableHeaderBg});
    set(colours.border, {ImGuiCol_Border, ImGuiCol_Separator, ImGuiCol_TableBorderStrong, ImGuiCol_TableBorderLight});
    set(colours.raised, {ImGuiCol_FrameBg, ImGuiCol_Button});
    set(colours.hovered,
        {ImGuiCol_FrameBgHovered, ImGuiCol_FrameBgActive, ImGuiCol_ButtonHovered, ImGuiCol_ButtonActive,
         ImGuiCol_HeaderHovered, ImGuiCol_HeaderActive, ImGuiCol_ScrollbarGrab});
    set(colours.accent, {ImGuiCol_CheckMark, ImGuiCol_SliderGrab, ImGuiCol_SliderGrabActive, ImGuiCol_PlotHistogram});
    set(faded(colours.accent, 0.25F), {ImGuiCol_Header, ImGuiCol_TextSelectedBg});
    set(faded(colours.text, 0.03F), {ImGuiCol_TableRowBgAlt});
    set(0, {ImGuiCol_ChildBg, ImGuiCol_ScrollbarBg});
}

const Palette& palette() { return *current_palette; }

const Face& face(Font font) { return faces[static_cast<size_t>(font)]; }

float px(float length) { return std::ceil(length * current_scale - 0.25F); }

Colour mix(Colour from, Colour to, float share) {
    const auto weight = static_cast<uint32_t>(std::clamp(share, 0.0F, 1.0F) * 256);
    Colour mixed = 0;
    for (int shift = 0; shift < 32; shift += 8) {
        mixed |= (((from >> shift & 0xff) * (256 - weight) + (to >> shift & 0xff) * weight) >> 8) << shift;
    }
    return mixed;
}

Colour faded(Colour colour, float opacity) {
    return (colour & ~IM_COL32_A_MASK) | static_cast<Colour>(opacity * 255) << IM_COL32_A_SHIFT;
}

Colour colour_of(Severity severity) {
    if (severity == Severity::error) return palette().error;
    return severity == Severity::warning ? palette().warning : palette().accent;
}

// Cool hues only: the warm ones are kept for faults.
Colour colour_of(Op op) {
    switch (info(op).flow) {
        case Flow::none: return palette().faint;
        case Flow::broadcast:
        case Flow::scatter: return rgb(0x1fae87);
        case Flow::gather:
        case Flow::allgather:
        case Flow::neighbor_allgather: return rgb(0x8f83e8);
        case Flow::alltoall:
        case Flow::neighbor_alltoall: return rgb(0xcc79a7);
        case Flow::allreduce: return rgb(0x3d8fd1);
        default: return rgb(0x4fc3d9);
    }
}

}  // namespace lockstep::viewer
