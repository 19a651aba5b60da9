#include "viewer/panels/call_words.hpp"

#include <algorithm>
#include <vector>

#include "viewer/state/call_text.hpp"

namespace lockstep::viewer {

const Words& Glossary::of(CallRef call) {
    const CallContext& context = trace_.context(call);
    const auto [known, is_new] = words_.try_emplace({context.fingerprint, context.site, context.stack, context.label});
    const Fingerprint& arguments = trace_.fingerprint(call);
    if (is_new) known->second = {caption_of(trace_, call), operation_name(arguments), arguments_text(arguments)};
    return known->second;
}

std::string Glossary::names_in(const Loop& loop, const Landmarks& landmarks, ProcessId process,
                               std::span<const Cell> cells) {
    constexpr int most_calls_read = 12;
    constexpr size_t most_names = 4;
    std::vector<std::string_view> names;
    auto inner = landmarks.loops.begin() + (&loop - landmarks.loops.data()) + 1;
    for (int read = 0; read < most_calls_read && !cells.empty() && names.size() < most_names; ++read) {
        const std::string& name = of({process, cells.front().call}).name();
        if (std::ranges::count(names, name) == 0) names.emplace_back(name);
        uint32_t next = cells.front().column + 1;
        if (inner != landmarks.loops.end() && inner->first < next) {
            next = std::max(next, inner->end);
            inner = std::ranges::lower_bound(inner, landmarks.loops.end(), next, {}, &Loop::first);
        }
        const bool is_adjacent = cells.size() > 1 && cells[1].column >= next;
        cells = {is_adjacent ? cells.begin() + 1 : std::ranges::lower_bound(cells, next, {}, &Cell::column),
                 cells.end()};
    }
    std::string text;
    for (const std::string_view name : names) text.append(text.empty() ? "" : ", ").append(name);
    return text;
}

std::string first_clause(const std::string& text) { return text.substr(0, std::min(text.find(", "), text.find(": "))); }

bool has_room_for_three_lines(const Rect& rect) { return rect.height() >= px(50); }

void paint_words(Rect rect, const Words& words, Colour ink, Colour lesser_ink, Font font) {
    if (rect.width() < px(24)) return;
    const bool captioned = !words.caption.empty();
    if (font == Font::body && text_width(words.name()) > rect.width()) font = Font::small;
    const std::string first = captioned ? keep_tail(words.caption, rect.width(), font) : words.operation;
    if (captioned && has_room_for_three_lines(rect) && !words.detail.empty()) {
        rect = rect.middle(px(44));
        paint_text(rect.cut_top(px(16)), first, ink, font);
        paint_text(rect.cut_top(px(14)), words.operation, lesser_ink, Font::small);
        paint_text(rect.cut_top(px(13)), words.detail, lesser_ink, Font::small);
        return;
    }
    std::string second = captioned ? words.operation + (words.detail.empty() ? "" : " " + words.detail) : words.detail;
    if (captioned && text_width(second, Font::small) > rect.width()) second = words.operation;
    if (rect.height() >= px(32) && !second.empty()) {
        rect = rect.middle(px(32));
        paint_text(rect.cut_top(px(17)), first, ink, font);
        paint_text(rect, second, lesser_ink, Font::small);
    } else {
        paint_next(rect, first, ink, font, 6);
        if (rect.width() >= text_width(second, Font::small)) paint_text(rect, second, lesser_ink, Font::small);
    }
}

}  // namespace lockstep::viewer
