// The verdict across the top of the window: who, where and what.
#include "analysis/report.hpp"
#include "model/text.hpp"
#include "viewer/panels/panels.hpp"
#include "viewer/state/cause.hpp"
#include "viewer/state/hang_graph.hpp"
#include "viewer/state/rank_place.hpp"

namespace lockstep::viewer {
namespace {

constexpr float verdict_height = 42;
constexpr float standstill_height = 32;

Rect draw_strip(Rect area, Colour colour, Icon icon, float icon_size) {
    fill(area, mix(palette().panel, colour, 0.16F));
    fill(Rect{area}.cut_bottom(px(1)), mix(palette().panel, colour, 0.4F));
    fill(area.cut_left(px(4)), colour);
    paint_icon(area.cut_left(px(38)).centre(), icon, colour, icon_size);
    area.cut_right(px(8));
    return area;
}

// At the right end of the row. Returns whether there are any.
bool paint_suppressed(const Run& run, Rect& row) {
    const int64_t count = suppressed_count(run.verdict.analysis);
    if (count == 0) return false;
    const std::string words = quantity(count, "finding") + " suppressed";
    paint_text(row.cut_right(text_width(words) + px(12)), words, palette().dim);
    return true;
}

// The ranks that matter most, and where they are. A click goes there.
void draw_first_card(Session& session, const Rect& row) {
    const HangCard& card = session.run().hang->cards.front();
    const std::string text = capitalised(card.ranks()) + (card.line.empty() ? "" : " " + card.line) + ": " + card.doing;
    const Touch mouse = touch("first card", row);
    paint_text(row, text, palette().text);
    if (mouse.hovered) tooltip(text + "\nClick to go there.");
    if (mouse.clicked) session.select_standing(card.process);
}

void draw_standstill(Session& session, Rect area) {
    describe::drawn("banner", "standstill", area);
    Rect row = draw_strip(area, palette().warning, Icon::pause, 14);
    if (session.view != View::hang && button_right(row, "Who waits for whom")) session.view = View::hang;
    paint_next(row, "Standstill for " + duration_text(session.status().snapshot.pulse.standstill_ns), palette().text,
               Font::bold, 12);
    draw_first_card(session, row);
}

// A job that ended badly is not fine, whatever its calls show.
void draw_bad_outcome(Session& session, std::string_view outcome, Rect area) {
    describe::drawn("banner", "ended", area);
    Rect row = draw_strip(area, palette().warning, icon_of(Severity::warning), 20);
    paint_next(row, outcome.empty() ? "The record ends while ranks wait" : capitalised(std::string{outcome}),
               palette().text, Font::title, 14);
    constexpr std::string_view aside = "No finding says why";
    if (!paint_suppressed(session.run(), row))
        paint_text(row.cut_right(text_width(aside) + px(12)), aside, palette().dim);
    draw_first_card(session, row.between(row.left, row.right - px(12)));
}

void draw_all_clear(const Run& run, bool standstill, Rect area) {
    describe::drawn("banner", "clear", area);
    const bool empty = run.call_count == 0;
    const bool end_unknown = run.cause->outcome == JobOutcome::unknown;
    const bool undecided = empty || standstill || end_unknown;
    Rect row = draw_strip(area, undecided ? palette().accent : palette().good, undecided ? Icon::note : Icon::good, 20);
    paint_suppressed(run, row);
    if (empty) {
        return paint_next(row, run.running ? "No collective calls yet" : "No collective calls were recorded",
                          palette().text, Font::title);
    }
    if (standstill)
        return paint_next(row, "No fault is proven yet: a rank may just be slow", palette().text, Font::title);
    paint_next(row, run.running ? "No faults so far" : "No faults found", palette().text, Font::title, 14);
    paint_next(row,
               quantity(run.call_count, "call") + " of " + quantity(run.rank_count, "rank") + " checked" +
                   (end_unknown ? "; how the job ended is not known" : ""),
               palette().dim);
}

// The title of a failure would only repeat the rank and the line.
std::string what_happened(const Run& run, const Finding& finding) {
    const ProcessId process =
        finding.suspects.empty() ? no_id : run.process_of(finding.world, finding.suspects.front());
    if (finding.kind != Kind::rank_failed || process >= run.verdict.trace.processes.size()) return finding.title;
    const RankPlace place{run, process};
    const bool is_known = place.sign() == RankPlace::Sign::failure ||
                          (place.sign() == RankPlace::Sign::sample && ended_by_itself(run.standing(process).fate));
    return is_known ? place.doing() : finding.title;
}

}  // namespace

float banner_height(const Session& session) {
    return px(verdict_height) + (session.status().snapshot.pulse.standstill_ns > 0 ? px(standstill_height) : 0);
}

void draw_banner(App& app, Rect area) {
    Session& session = app.document()->session;
    const Run& run = session.run();
    const bool standstill = session.status().snapshot.pulse.standstill_ns > 0;
    if (standstill) draw_standstill(session, area.cut_top(px(standstill_height)));
    const Finding* finding = run.gravest();
    const std::string_view outcome = bad_outcome_text(run.cause->outcome);
    if (finding == nullptr && run.cause->halted && !run.running) return draw_bad_outcome(session, outcome, area);
    if (finding == nullptr) return draw_all_clear(run, run.cause->halted, area);

    describe::drawn("banner", severity_name(finding->severity), area);
    Rect row = draw_strip(area, colour_of(finding->severity), icon_of(finding->severity), 20);
    if (!outcome.empty()) {
        const std::string words = capitalised(std::string{outcome});
        paint_text(row.cut_right(text_width(words) + px(12)), words, palette().dim);
    }
    paint_suppressed(run, row);
    const Touch mouse = touch("verdict", row);
    if (mouse.clicked) session.select_finding(finding->id);
    if (mouse.hovered) tooltip(capitalised(finding->title) + "\n" + finding->message + "\nClick to go there.");
    std::string culprit = capitalised(run.cause->culprits.at(finding->id));
    if (culprit.empty()) return paint_next(row, capitalised(finding->title), palette().text, Font::title);
    const std::string what = what_happened(run, *finding);
    const float room = std::max(row.width() * 0.55F, row.width() - text_width(what) - px(16));
    // The library's entry gives way before the user's line does.
    if (text_width(culprit, Font::title) > room && culprit.ends_with(')'))
        culprit.resize(std::min(culprit.rfind(" ("), culprit.size()));
    row.cut_left(paint_text(Rect{row}.cut_left(room), culprit, palette().text, Font::title) + px(14));
    paint_next(row, what, palette().text);
}

}  // namespace lockstep::viewer
