// Who waits for whom: a card for each crowd of ranks, and an arrow to each crowd that it waits for.
#include <cmath>

#include "viewer/panels/panels.hpp"
#include "viewer/state/hang_graph.hpp"

namespace lockstep::viewer {
namespace {

constexpr float line_height = 18;
constexpr float card_padding = 10;

struct Line {
    std::string text;
    Colour colour = 0;
    std::string aside;  // dim, after the text
};

std::string state_of(const HangCard& card) {
    std::string state = card.role;
    const auto add = [&](const std::string& fact) { state += (state.empty() || fact.empty() ? "" : ", ") + fact; };
    if (!card.time.empty()) card.role == "waiting" ? void(state += " " + card.time) : add("waiting " + card.time);
    add(card.ending);
    return state;
}

bool fits_one_line(const HangCard& card, float width) {
    return text_width(card.ranks(), Font::bold) + text_width(state_of(card), Font::small) + px(12) <= width;
}

// All below the first, which has the ranks. Many cards have room only for the last line of their paths.
std::vector<Line> lines_of(const HangCard& card, float width, bool brief) {
    std::vector<Line> lines;
    const auto add = [&](const std::string& text, Colour colour) {
        for (std::string& line : wrap_text(text, width, Font::body)) lines.push_back({std::move(line), colour});
    };
    add(card.doing, palette().text);
    if (brief && !lines.empty() && text_width(lines.back().text + " " + card.line) <= width) {
        lines.back().aside = card.line;
    } else {
        add(brief ? card.line : card.where, palette().dim);
    }
    if (!card.awaited.empty()) add("waits for " + card.awaited, palette().dim);
    if (!fits_one_line(card, width)) add(state_of(card), palette().dim);
    return lines;
}

// Clockwise around the edge of the area, so that arrows cross its empty middle.
ImVec2 place_of(size_t card, size_t cards) {
    static const std::vector<std::vector<ImVec2>> places = {
        {{0.5F, 0.5F}},
        {{1, 0.5F}, {0, 0.5F}},
        {{1, 0.5F}, {0, 1}, {0, 0}},
        {{1, 0}, {1, 1}, {0, 1}, {0, 0}},
        {{1, 0}, {1, 1}, {0.5F, 1}, {0, 1}, {0, 0}},
        {{1, 0}, {1, 1}, {0.5F, 1}, {0, 1}, {0, 0}, {0.5F, 0}},
        {{1, 0}, {1, 0.5F}, {1, 1}, {0.5F, 1}, {0, 1}, {0, 0}, {0.5F, 0}},
        {{1, 0}, {1, 0.5F}, {1, 1}, {0.5F, 1}, {0, 1}, {0, 0.5F}, {0, 0}, {0.5F, 0}},
    };
    return places[cards - 1][card];
}

// Cards without arrows stand in reading order.
ImVec2 place_in_rows(size_t card, size_t rows) {
    const size_t row = card / 3;
    return {static_cast<float>(card % 3) / 2, static_cast<float>(row) / static_cast<float>(rows - 1)};
}

// The least height that leaves this gap between cards that stand above each other.
float height_needed(const std::vector<ImVec2>& places, const std::vector<float>& heights, float gap) {
    float needed = std::ranges::max(heights);
    for (size_t upper = 0; upper < places.size(); ++upper) {
        for (size_t lower = 0; lower < places.size(); ++lower) {
            const float apart = places[lower].y - places[upper].y;
            if (places[lower].x != places[upper].x || apart <= 0) continue;
            const float between = heights[upper] * (1 - places[upper].y) + gap + heights[lower] * places[lower].y;
            needed = std::max(needed, between / apart);
        }
    }
    return needed;
}

// Where a line from the card's centre to the target leaves the card.
ImVec2 edge_towards(const Rect& card, ImVec2 target) {
    const ImVec2 centre = card.centre();
    const float dx = target.x - centre.x;
    const float dy = target.y - centre.y;
    const float share =
        1 / std::max({std::abs(dx) / (card.width() / 2 + px(3)), std::abs(dy) / (card.height() / 2 + px(3)), 1e-3F});
    return {centre.x + dx * share, centre.y + dy * share};
}

void paint_arrow_head(ImVec2 from, ImVec2 tip, Colour colour) {
    const float length = std::max(1.0F, std::hypot(tip.x - from.x, tip.y - from.y));
    const ImVec2 along{(tip.x - from.x) / length * px(11), (tip.y - from.y) / length * px(11)};
    ImGui::GetWindowDrawList()->AddTriangleFilled(tip, {tip.x - along.x - along.y / 2, tip.y - along.y + along.x / 2},
                                                  {tip.x - along.x + along.y / 2, tip.y - along.y - along.x / 2},
                                                  colour);
}

void paint_label(std::string_view label, ImVec2 middle, float room, Colour colour) {
    const float width = text_width(label, Font::small) + px(10);
    if (room < width + px(40)) return;
    const Rect box = Rect::at({middle.x - width / 2, middle.y - px(9)}, {width, px(18)});
    fill(box, palette().canvas);
    paint_text(box, label, colour, Font::small, Align::centre);
}

void paint_meeting(const Rect& one, const Rect& other) {
    const ImVec2 start = edge_towards(one, other.centre());
    const ImVec2 end = edge_towards(other, one.centre());
    ImGui::GetWindowDrawList()->AddLine(start, end, palette().dim, px(2));
    paint_label("same call", {(start.x + end.x) / 2, (start.y + end.y) / 2},
                std::hypot(end.x - start.x, end.y - start.y), palette().dim);
}

void paint_arrow(const Rect& from, const Rect& to, ImVec2 via, Colour colour, float thickness, bool labelled) {
    const ImVec2 start = edge_towards(from, via);
    const ImVec2 tip = edge_towards(to, via);
    const float length = std::max(1.0F, std::hypot(tip.x - via.x, tip.y - via.y));
    const float short_by = std::min(1.0F, px(8) / length);
    const ImVec2 end{tip.x + (via.x - tip.x) * short_by, tip.y + (via.y - tip.y) * short_by};
    ImGui::GetWindowDrawList()->AddBezierQuadratic(start, via, end, colour, thickness);
    paint_arrow_head(via, tip, colour);
    if (!labelled) return;
    paint_label("waits for", {(start.x + tip.x) / 4 + via.x / 2, (start.y + tip.y) / 4 + via.y / 2},
                std::hypot(tip.x - start.x, tip.y - start.y), colour);
}

void paint_waits(const HangGraph& graph, const std::vector<Rect>& cards, const Rect& area) {
    for (size_t from = 0; from < cards.size(); ++from) {
        if (const std::optional<size_t> other = graph.cards[from].meets) {
            paint_meeting(cards[from], cards[*other]);
            describe::drawn("meeting", graph.cards[from].ranges + " = " + graph.cards[*other].ranges, area);
        }
        for (const size_t to : graph.cards[from].waits_for) {
            if (to == from) continue;
            const ImVec2 one = cards[from].centre();
            const ImVec2 other = cards[to].centre();
            ImVec2 via{(one.x + other.x) / 2, (one.y + other.y) / 2};
            if (std::ranges::any_of(cards, [&](const Rect& card) { return card.contains(via); })) {
                via = {via.x + (area.centre().x - via.x) * 1.3F, via.y + (area.centre().y - via.y) * 1.3F};
            }
            if (std::ranges::binary_search(graph.cards[to].waits_for, from)) {
                const float aside = px(72) / std::max(1.0F, std::hypot(other.x - one.x, other.y - one.y));
                via = {via.x + (other.y - one.y) * aside, via.y - (other.x - one.x) * aside};
            }
            const bool cycle = graph.cards[from].in_cycle && graph.cards[to].in_cycle;
            const std::optional<Severity> guilt = graph.cards[from].guilt;
            const Colour colour = !cycle                           ? palette().dim
                                  : guilt && graph.cards[to].guilt ? colour_of(*guilt)
                                                                   : waiting_ink();
            paint_arrow(cards[from], cards[to], via, colour, px(cycle ? 3 : 2), cards.size() <= 4);
            describe::drawn(cycle ? "cycle" : "arrow", graph.cards[from].ranges + " > " + graph.cards[to].ranges, area);
        }
    }
}

void draw_card(Session& session, size_t index, const std::vector<Line>& lines, const Rect& rect) {
    const HangGraph& graph = *session.run().hang;
    const HangCard& card = graph.cards[index];
    const Colour colour = card.guilt ? colour_of(*card.guilt) : card.blocked ? waiting_ink() : palette().faint;
    const Touch mouse = touch("crowd " + std::to_string(index), rect);
    describe::drawn("crowd", card.ranks() + ": " + card.role, rect);
    fill(rect, mix(mouse.hovered ? palette().raised : palette().panel, colour, card.guilt ? 0.14F : 0), px(6));
    outline(rect, card.guilt ? colour : palette().hovered, px(card.guilt ? 2 : 1), px(6));
    const ProcessId selected = session.selection().process;
    if (selected != no_id && graph.card_of[selected] == index)
        outline(rect.inset(-px(3), -px(3)), palette().text, px(1), px(8));

    Rect content = rect.inset(px(card_padding), px(6));
    const Rect first = content.cut_top(px(line_height + 2));
    if (fits_one_line(card, first.width())) paint_text(first, state_of(card), colour, Font::small, Align::right);
    paint_text(first, card.ranks(), card.guilt ? colour : palette().text, Font::bold);
    for (const Line& line : lines) {
        Rect row = content.cut_top(px(line_height));
        paint_next(row, line.text, line.colour, Font::body, 3);
        paint_text(row, line.aside, palette().dim);
    }
    if (mouse.hovered)
        tooltip((card.size == 1 ? "Rank " : "Ranks ") + card.ranges + "\n" + session.run().whereabouts(card.process));
    if (mouse.clicked) session.select_standing(card.process);
}

// Each card is as high as its words need, and the view scrolls if they need more than there is.
void draw_cards(Session& session, const Rect& room) {
    const HangGraph& graph = *session.run().hang;
    const size_t count = graph.cards.size();
    const float full_width = std::min(px(1200), room.width() - px(32));
    const float width = std::floor(count <= 4 ? std::min(px(400), (full_width - px(130)) / 2)
                                              : std::min(px(360), (full_width - px(80)) / 3));
    std::vector<std::vector<Line>> lines;
    std::vector<float> heights;
    for (const HangCard& card : graph.cards) {
        lines.push_back(lines_of(card, width - 2 * px(card_padding), count > 4));
        heights.push_back(px(line_height) * static_cast<float>(lines.back().size() + 1) + px(14));
    }
    const bool in_rows = count > 4 && std::ranges::all_of(graph.cards, [](const HangCard& card) {
                             return card.waits_for.empty() && !card.meets;
                         });
    const size_t rows = count <= 2 ? 1 : count <= 6 ? 2 : 3;
    std::vector<ImVec2> places(count);
    for (size_t index = 0; index < count; ++index)
        places[index] = in_rows ? place_in_rows(index, rows) : place_of(index, count);
    const float needed = height_needed(places, heights, px(in_rows ? 8 : rows == 3 ? 22 : 36));
    const float spare = room.height() - 2 * ImGui::GetStyle().WindowPadding.y;
    const float height = std::max(needed, std::min(spare, px(count > 6 ? 420 : 320)));

    const Region region{"cards", room};
    const float top = ImGui::GetCursorScreenPos().y + std::floor(std::max(0.0F, spare - height) / 2);
    const Rect area = Rect::at({std::round(room.centre().x - full_width / 2), top}, {full_width, height});
    std::vector<Rect> cards;
    for (size_t index = 0; index < count; ++index) {
        const ImVec2 place = places[index];
        cards.push_back(Rect::at({std::round(area.left + place.x * (area.width() - width)),
                                  std::round(area.top + place.y * (area.height() - heights[index]))},
                                 {width, heights[index]}));
    }
    paint_waits(graph, cards, area);
    for (size_t index = 0; index < count; ++index) draw_card(session, index, lines[index], cards[index]);
}

}  // namespace

void draw_hang(App& app, Rect area) {
    Session& session = app.document()->session;
    const HangGraph& graph = *session.run().hang;
    if (graph.cards.empty()) return paint_notice(area, "No ranks yet", "");
    area.cut_top(px(8));
    const auto write_on_top = [&](const std::string& text, Colour colour, Font font) {
        for (const std::string& line : wrap_text(text, area.width() - px(32), font))
            paint_text(area.cut_top(px(line_height + 2)).inset(px(16), 0), line, colour, font);
    };
    write_on_top(graph.headline, palette().text, Font::bold);
    if (graph.ranks_left_out > 0) {
        write_on_top(
            "Not drawn: " + quantity(graph.ranks_left_out, "rank") + " at other places. Stacks shows them all.",
            palette().dim, Font::body);
    }
    if (!area.empty()) draw_cards(session, area);
}

}  // namespace lockstep::viewer
