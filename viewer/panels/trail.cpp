// A call's path, as a row of links or as the rows of a list.
#include "viewer/panels/source_text.hpp"

namespace lockstep::viewer {
namespace {

constexpr float arrow_width = 12;
constexpr float most_crumb_width = 220;
constexpr std::string_view more = "…";

struct Crumb {
    size_t frame = 0;
    std::string text;
    float width = 0;
};

Crumb crumb_of(size_t frame, std::string text) {
    const float width = std::min(px(most_crumb_width), text_width(text, Font::small)) + px(10);
    return {frame, std::move(text), width};
}

// Those around the chosen one, as many as fit. An ellipsis stands for the rest, and leads to the nearest of them.
std::vector<Crumb> fitting(const std::vector<Crumb>& all, size_t chosen, float room) {
    auto first = std::ranges::find(all, chosen, &Crumb::frame);
    auto end = first + 1;
    const float ellipsis = crumb_of(0, std::string{more}).width + px(arrow_width);
    float used = first->width;
    const auto takes = [&](const Crumb& crumb, bool is_outermost, bool is_innermost) {
        const float needed = used + crumb.width + px(arrow_width);
        if (needed + (is_outermost ? 0 : ellipsis) + (is_innermost ? 0 : ellipsis) > room) return false;
        used = needed;
        return true;
    };
    for (ptrdiff_t before = 0; before != end - first;) {
        before = end - first;
        if (end != all.end() && takes(*end, first == all.begin(), end + 1 == all.end())) ++end;
        if (first != all.begin() && takes(*(first - 1), first - 1 == all.begin(), end == all.end())) --first;
    }
    std::vector<Crumb> shown{first, end};
    if (first != all.begin()) shown.insert(shown.begin(), crumb_of((first - 1)->frame, std::string{more}));
    if (end != all.end()) shown.push_back(crumb_of(end->frame, std::string{more}));
    return shown;
}

}  // namespace

void paint_frame_row(const Site& site, ListRow row) {
    const bool by_name = site.role != FrameRole::own && !site.function.empty();
    paint_next(row.rect, by_name ? site.function : site.location(),
               site.role == FrameRole::own ? palette().text : palette().dim, Font::mono, 12);
    if (by_name || !site.file.empty())
        paint_text(row.rect, by_name ? site.module.substr(site.module.rfind('/') + 1) : site.function, palette().dim);
    if (row.hovered) tooltip(site.description() + "\n" + (site.file.empty() ? site.module : site.file));
}

std::optional<size_t> draw_trail(std::span<const Site* const> frames, size_t chosen, Rect row) {
    std::vector<Crumb> all;
    for (size_t frame = frames.size(); frame-- > 0;) {
        const Site& site = *frames[frame];
        if (site.role != FrameRole::inner || frame == chosen)
            all.push_back(crumb_of(frame, site.function.empty() ? site.location() : site.function));
    }
    std::optional<size_t> clicked;
    const std::vector<Crumb> shown = fitting(all, chosen, row.width());
    for (const Crumb& crumb : shown) {
        if (&crumb != shown.data()) paint_icon(row.cut_left(px(arrow_width)).centre(), Icon::next, palette().faint, 9);
        const Site& site = *frames[crumb.frame];
        const Rect place = row.cut_left(crumb.width).middle(px(19));
        const Touch mouse = touch("frame " + std::to_string(crumb.frame), place);
        if (crumb.frame == chosen || mouse.hovered)
            fill(place, crumb.frame == chosen ? faded(palette().accent, 0.2F) : palette().raised, px(4));
        paint_text(place.inset(px(5), 0), crumb.text, site.role == FrameRole::own ? palette().accent : palette().dim,
                   Font::small);
        describe::drawn("crumb", crumb.text, place);
        if (mouse.hovered) tooltip(site.description() + "\n" + (site.file.empty() ? site.module : site.file));
        if (mouse.clicked) clicked = crumb.frame;
    }
    return clicked;
}

}  // namespace lockstep::viewer
