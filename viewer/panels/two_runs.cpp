// Two runs side by side, at their first difference.
#include <utility>

#include "viewer/panels/source_text.hpp"
#include "viewer/panels/value_table.hpp"
#include "viewer/state/run_pair.hpp"

namespace lockstep::viewer {
namespace {

constexpr float heads_height = 28;
constexpr float row_height = 22;
constexpr size_t most_remarks = 6;

// Returns whether the user asks for the next difference.
bool draw_verdict(const Contrast& contrast, Rect& area) {
    const Colour colour = contrast.same ? palette().good : palette().warning;
    std::vector<std::pair<std::string, Colour>> remarks;
    for (const std::vector<std::string>* const texts : {&contrast.differences, &contrast.notes}) {
        for (const std::string& text : *texts) {
            for (std::string& line : wrap_text(text, area.width() - px(54)))
                remarks.emplace_back(std::move(line), texts == &contrast.notes ? palette().dim : palette().text);
        }
    }
    if (remarks.size() > most_remarks) {
        remarks.resize(most_remarks);
        remarks.back() = {"lockstep diff tells the rest.", palette().dim};
    }
    Rect strip = area.cut_top(px(42) + (remarks.empty() ? 0 : px(4) + px(20) * static_cast<float>(remarks.size())));
    describe::drawn("banner", contrast.same ? "same" : "different", strip);
    fill(strip, mix(palette().panel, colour, 0.16F));
    fill(strip.cut_left(px(4)), colour);
    paint_icon(strip.cut_left(px(38)).cut_top(px(42)).centre(), contrast.same ? Icon::good : Icon::warning, colour, 20);
    Rect headline = strip.cut_top(px(42));
    headline.cut_right(px(8));
    bool goes_on = false;
    if (!contrast.lines.empty()) {
        goes_on = button_right(headline, "Next difference");
        explain("Compare again, without any of the calls at the marked row's lines");
    }
    paint_text(headline, contrast.headline, palette().text, Font::title);
    for (const auto& [line, ink] : remarks) paint_text(strip.cut_top(px(20)), line, ink);
    return goes_on;
}

std::array<Rect, 2> halves_of(Rect area) {
    const Rect left = area.cut_left(area.width() / 2);
    fill(area.cut_left(px(1)), palette().border);
    return {left, area};
}

// The words that the other run's call does not have are filled.
void paint_against(Rect& row, const std::string& text, const std::string* other, Font font, float least_width) {
    const Rect place = row.cut_left(std::max(least_width, text_width(text, font) + px(14)));
    paint_text(place, text, palette().text, font);
    for (const TextRange& range : other != nullptr ? differing_words(text, *other) : std::vector<TextRange>{}) {
        const std::string_view words = std::string_view{text}.substr(range.first, range.end - range.first);
        const float left = place.left + text_width(std::string_view{text}.substr(0, range.first), font);
        const Rect box = place.between(left, std::min(place.right, left + text_width(words, font))).middle(px(18));
        fill(box.inset(-px(1), 0), palette().warning, px(3));
        paint_text(box, words, palette().on_strong, font);
        describe::drawn("difference", words, box);
    }
}

void paint_call(const Contrast& contrast, size_t index, size_t side, Rect row) {
    const std::optional<Contrast::Call>& call = contrast.rows[index][side];
    const std::optional<Contrast::Call>& other = contrast.rows[index][1 - side];
    const bool differs = index == contrast.differing_row;
    if (differs) describe::drawn("differing", call ? call->title : "no further call", row);
    row = row.inset(px(10), 0);
    if (!call) return void(paint_text(row, differs ? "No further call" : "", palette().warning, Font::bold));
    describe::drawn("call", call->title, row);
    if (!call->comm.empty())
        paint_text(row.cut_left(px(96)), keep_tail(call->comm, px(90), Font::small), palette().dim, Font::small);
    paint_text(row.cut_left(std::max(px(44), text_width(call->number, Font::small) + px(8))), call->number,
               palette().dim, Font::small);
    const bool marked = differs && other;
    paint_against(row, call->operation, marked ? &other->operation : nullptr, differs ? Font::bold : Font::body,
                  px(90));
    // The path gives way to the arguments, and they to the line.
    const float room = row.width() - text_width(call->arguments, Font::mono) - px(14);
    std::string where = call->site ? call->site->location() : "";
    for (const std::string& longer : {call->entry_at_line, call->path}) {
        if (text_width(longer, Font::small) <= room) where = longer;
    }
    paint_text(row.cut_right(text_width(where, Font::small)), where, palette().dim, Font::small);
    paint_against(row, call->arguments, marked ? &other->arguments : nullptr, Font::mono, 0);
}

void draw_calls(Contrast& contrast, Rect area) {
    const std::array<Rect, 2> heads = halves_of(area.cut_top(px(heads_height)));
    for (size_t side = 0; side < 2; ++side) {
        Rect head = heads[side].inset(px(10), 0);
        describe::drawn("run", contrast.names[side], head);
        paint_next(head, contrast.names[side], palette().text, Font::bold);
        paint_text(head, contrast.rank, palette().dim);
    }
    fill(area, palette().canvas);
    if (contrast.rows.empty()) return paint_notice(area, "No calls to show", "");

    const double fitting = std::max(1.0F, std::floor(area.height() / px(row_height)));
    const Touch mouse = touch("calls of both", area);
    if (mouse.hovered) contrast.top_row -= 3 * ImGui::GetIO().MouseWheel;
    const auto selected = static_cast<double>(contrast.selected_row);
    const bool in_view = selected >= contrast.top_row && selected < contrast.top_row + fitting - 1;
    if (std::exchange(contrast.reveal, false) && !in_view) contrast.top_row = std::ceil(selected - fitting * 0.6);
    contrast.top_row = std::max(0.0, std::min(contrast.top_row, static_cast<double>(contrast.rows.size()) - fitting));
    for (auto index = static_cast<size_t>(contrast.top_row);
         index < contrast.rows.size() && area.height() >= px(row_height); ++index) {
        const Rect row = area.cut_top(px(row_height));
        if (index == contrast.differing_row) fill(row, faded(palette().warning, 0.16F));
        const std::array<Rect, 2> halves = halves_of(row);
        for (size_t side = 0; side < 2; ++side) {
            paint_call(contrast, index, side, halves[side]);
            const std::optional<Contrast::Call>& call = contrast.rows[index][side];
            if (!mouse.hovered || !halves[side].contains(ImGui::GetMousePos())) continue;
            if (call) tooltip(call->title + "\n" + call->arguments + "\n" + call->path);
            if (mouse.clicked) contrast.selected_row = index;
        }
        // Nothing after the first difference is compared.
        if (index > contrast.differing_row.value_or(index)) fill(row, faded(palette().canvas, 0.5F));
        if (index == contrast.selected_row) outline(row, palette().accent, px(1));
    }
}

void draw_sources(Document& document, const Contrast& contrast, const Rect& area) {
    const std::array<Rect, 2> halves = halves_of(area);
    const Colour mark = contrast.selected_row == contrast.differing_row ? palette().warning : palette().accent;
    for (size_t side = 0; side < 2; ++side) {
        const std::optional<Contrast::Call>& call = contrast.rows[contrast.selected_row][side];
        if (!call || !call->site) {
            paint_notice(halves[side], call ? "This call's line is not known" : "This run has no call here", "");
            continue;
        }
        Rect half = halves[side];
        paint_text(half.cut_top(px(22)).inset(px(10), 0), call->site->description(), palette().dim, Font::small);
        paint_source(document, *call->site, half, mark);
    }
}

void draw_details(App& app, Contrast& contrast, Rect area) {
    fill(area.cut_top(px(1)), palette().border);
    if (contrast.values && contrast.selected_row == contrast.differing_row) {
        Rect bar = area.cut_top(px(30)).inset(px(6), 0);
        const bool shown = contrast.shows_values;
        if (button_left(bar, "Source", shown ? Look::quiet : Look::chosen)) contrast.shows_values = false;
        if (button_left(bar, contrast.of_results ? "Results" : "Inputs", shown ? Look::chosen : Look::quiet))
            contrast.shows_values = true;
        if (shown) {
            draw_value_controls(*contrast.values, bar.inset(px(12), 0));
            return void(draw_value_table(*contrast.values, area, app.shift_held));
        }
    }
    draw_sources(*app.document(), contrast, area);
}

}  // namespace

void draw_two_runs(App& app, Rect area) {
    RunPair& pair = *app.document()->pair;
    if (pair.working()) return paint_notice(area, "Comparing with " + pair.other_path() + "…", "Esc cancels.");
    if (!pair.error().empty()) return paint_notice(area, "Cannot compare the runs", capitalised(pair.error()));
    Contrast& contrast = pair.contrast();
    if (draw_verdict(contrast, area)) return pair.find_next();
    const float all_calls_height = px(heads_height) + px(row_height) * static_cast<float>(contrast.rows.size() + 1);
    const float details_height = std::max(area.height() * 0.45F, area.height() - all_calls_height);
    if (!contrast.rows.empty()) draw_details(app, contrast, area.cut_bottom(details_height));
    draw_calls(contrast, area);
}

}  // namespace lockstep::viewer
