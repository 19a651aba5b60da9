// Who waits for whom: a card for each crowd of ranks, and an arrow to each crowd that it waits for.
#include <cmath>

#include "model/text.hpp"
#include "viewer/panels/panels.hpp"

namespace lockstep::viewer {
namespace {

constexpr size_t most_cards = 8;
constexpr float card_height = 72;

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

void paint_arrow(const Rect& from, const Rect& to, ImVec2 via, Colour colour, float thickness, bool labelled) {
    const ImVec2 start = edge_towards(from, via);
    const ImVec2 tip = edge_towards(to, via);
    const float length = std::max(1.0F, std::hypot(tip.x - via.x, tip.y - via.y));
    const float short_by = std::min(1.0F, px(8) / length);
    const ImVec2 end{tip.x + (via.x - tip.x) * short_by, tip.y + (via.y - tip.y) * short_by};
    ImGui::GetWindowDrawList()->AddBezierQuadratic(start, via, end, colour, thickness);
    paint_arrow_head(via, tip, colour);
    constexpr std::string_view label = "waits for";
    const float width = text_width(label, Font::small) + px(10);
    if (!labelled || std::hypot(tip.x - start.x, tip.y - start.y) < width + px(40)) return;
    const ImVec2 middle{(start.x + tip.x) / 4 + via.x / 2, (start.y + tip.y) / 4 + via.y / 2};
    const Rect box = Rect::at({middle.x - width / 2, middle.y - px(9)}, {width, px(18)});
    fill(box, palette().canvas);
    paint_text(box, label, colour, Font::small, Align::centre);
}

void paint_waits(const Run& run, const std::vector<Rect>& cards, const Rect& area) {
    for (size_t from = 0; from < cards.size(); ++from) {
        for (const size_t to : run.crowds[from].waits_for) {
            if (to >= cards.size() || to == from) continue;
            const ImVec2 one = cards[from].centre();
            const ImVec2 other = cards[to].centre();
            ImVec2 via{(one.x + other.x) / 2, (one.y + other.y) / 2};
            if (std::ranges::any_of(cards, [&](const Rect& card) { return card.contains(via); })) {
                via = {via.x + (area.centre().x - via.x) * 1.3F, via.y + (area.centre().y - via.y) * 1.3F};
            }
            if (std::ranges::binary_search(run.crowds[to].waits_for, from)) {
                const float aside = px(72) / std::max(1.0F, std::hypot(other.x - one.x, other.y - one.y));
                via = {via.x + (other.y - one.y) * aside, via.y - (other.x - one.x) * aside};
            }
            const auto in_cycle = [&](size_t crowd) {
                return run.standing(run.crowds[crowd].processes.front()).in_cycle;
            };
            const bool cycle = in_cycle(from) && in_cycle(to);
            paint_arrow(cards[from], cards[to], via, cycle ? palette().error : palette().dim, px(cycle ? 3 : 2),
                        cards.size() <= 4);
            if (!describe::enabled()) continue;
            describe::drawn(cycle ? "cycle" : "arrow",
                            process_ranges(run.trace, run.crowds[from].processes) + " > " +
                                process_ranges(run.trace, run.crowds[to].processes),
                            area);
        }
    }
}

void draw_card(Session& session, size_t index, const Rect& card) {
    const Run& run = session.run();
    const Crowd& crowd = run.crowds[index];
    const Standing& standing = run.standing(crowd.processes.front());
    const bool guilty = crowd.absent || standing.in_cycle;
    const bool among_themselves = std::ranges::binary_search(crowd.waits_for, index);
    const std::string_view role = crowd.absent        ? "absent"
                                  : standing.in_cycle ? (among_themselves ? "cycle among them" : "in the cycle")
                                  : standing.blocked  ? "waiting"
                                                      : "";
    const Colour colour = guilty ? palette().error : standing.blocked ? palette().waiting : palette().faint;
    const std::string ranks = processes_text(run.trace, crowd.processes);
    const Touch mouse = touch("crowd " + std::to_string(index), card);
    describe::drawn("crowd", ranks + ": " + std::string{role}, card);
    fill(card, mix(mouse.hovered ? palette().raised : palette().panel, colour, guilty ? 0.14F : 0), px(6));
    outline(card, guilty ? colour : palette().hovered, px(guilty ? 2 : 1), px(6));
    if (std::ranges::binary_search(crowd.processes, session.selection().process)) {
        outline(card.inset(-px(3), -px(3)), palette().text, px(1), px(8));
    }

    Rect content = card.inset(px(10), 0).middle(std::min(card.height(), px(58)));
    Rect first = content.cut_top(px(21));
    const std::string state = std::string{role} + (standing.blocked ? " " + duration_text(crowd.for_ns) : "");
    paint_text(first.cut_right(text_width(state, Font::small) + px(6)), state, colour, Font::small, Align::right);
    paint_text(first, ranks, guilty ? colour : palette().text, Font::bold);
    // The site goes on a line of its own.
    const std::string_view text = standing.text;
    const size_t site = std::min(text.rfind(" at "), text.size());
    paint_text(content.cut_top(px(19)), text.substr(0, site), palette().text);
    const Ending ending = run.verdict.trace.processes[crowd.processes.front()].ending;
    if (content.height() >= px(14)) {
        paint_next(content, text.substr(std::min(site + 1, text.size())), palette().dim);
        if (ending.kind != EndKind::running && text_width(ending_text(ending), Font::small) <= content.width()) {
            paint_text(content, ending_text(ending), palette().faint, Font::small, Align::right);
        }
    }
    if (mouse.hovered) tooltip(capitalised(ranks) + "\n" + run.whereabouts(crowd.processes.front()));
    if (mouse.clicked) session.select_standing(crowd.processes.front());
}

std::string headline_of(const Run& run) {
    const Crowd& first = run.crowds.front();
    const Standing& standing = run.standing(first.processes.front());
    if (std::ranges::any_of(run.crowds,
                            [&](const Crowd& crowd) { return run.standing(crowd.processes.front()).in_cycle; })) {
        return "These ranks wait for each other in a cycle.";
    }
    if (first.absent) return "The others wait for " + processes_text(run.trace, first.processes) + ".";
    if (standing.blocked)
        return run.running ? "Ranks are inside calls; none is absent." : "Ranks ended inside calls; none was absent.";
    return run.running ? "No rank is waiting at the moment." : "No rank was left waiting.";
}

}  // namespace

void draw_hang(App& app, Rect area) {
    Session& session = app.document()->session;
    const Run& run = session.run();
    if (run.crowds.empty()) return paint_notice(area, "No ranks yet", "");
    area = area.inset(px(16), px(6));
    Rect headline = area.cut_top(px(26));
    const size_t count = std::min(run.crowds.size(), area.height() >= px(190) ? most_cards : 6);
    paint_next(headline, headline_of(run), palette().text, Font::bold, 12);
    if (count < run.crowds.size()) {
        int64_t ranks = 0;
        for (size_t index = count; index < run.crowds.size(); ++index) ranks += std::ssize(run.crowds[index].processes);
        paint_next(headline, "Not drawn: " + quantity(ranks, "rank") + " at other places. Playback shows them all.",
                   palette().dim);
    }

    area = area.inset(std::max(0.0F, std::round((area.width() - px(1200)) / 2)), px(6));
    area = area.middle(std::min(area.height(), px(count > 6 ? 420 : 320)));
    const float width =
        std::floor(std::min(px(360), count <= 4 ? (area.width() - px(130)) / 2 : (area.width() - px(90)) / 3));
    const float height =
        std::floor(std::clamp((area.height() - px(50)) / (count > 6 ? 3 : 2), px(46), px(card_height)));
    std::vector<Rect> cards;
    for (size_t index = 0; index < count; ++index) {
        const ImVec2 place = place_of(index, count);
        cards.push_back(Rect::at({std::round(area.left + place.x * (area.width() - width)),
                                  std::round(area.top + place.y * (area.height() - height))},
                                 {width, height}));
    }
    paint_waits(run, cards, area);
    for (size_t index = 0; index < count; ++index) draw_card(session, index, cards[index]);
}

}  // namespace lockstep::viewer
