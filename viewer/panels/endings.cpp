#include "viewer/panels/endings.hpp"

#include "model/text.hpp"
#include "viewer/panels/call_words.hpp"
#include "viewer/panels/message_layer.hpp"
#include "viewer/state/cause.hpp"
#include "viewer/state/incident.hpp"

namespace lockstep::viewer {
namespace {

// Null unless a finding is about where the process stands.
const Finding* guilt_of(const Run& run, ProcessId process) {
    const Finding* const guilt = run.finding(run.cause->guilt[process]);
    return guilt != nullptr && traits_of(guilt->kind).is_outcome ? guilt : nullptr;
}

// Its last call's line would pass for the line that it is at.
std::string line_of(const Run& run, const RankPlace& place) {
    const bool known = place.sign() != RankPlace::Sign::last_call && place.site() != no_id;
    return known ? run.verdict.trace.sites[place.site()].location() : "";
}

// A rank that the others wait for would otherwise have an empty lane.
void paint_stall(const Session& session, const LaneArea& area, const LaneArea::Placed& placed) {
    const Run& run = session.run();
    const ProcessId id = placed.lane.process;
    const std::optional<int64_t> since_ns = silent_since_ns(session, id);
    if (!since_ns || !might_have_gone_on(run.standing(id).fate)) return;
    const int64_t last_ns = run.last_seen_ns(id);
    const Rect rect = track_of(placed.rect, false)
                          .between(area.x_of(static_cast<double>(*since_ns)), area.x_of(static_cast<double>(last_ns)))
                          .within(area.plot.inset(-px(8), 0));
    const std::optional<RankPlace> place = rect.width() >= px(80) ? place_outside_calls(run, id) : std::nullopt;
    if (!place) return;
    const Finding* const guilt = guilt_of(run, id);
    const Colour ink = guilt != nullptr ? colour_of(guilt->severity) : palette().dim;
    const std::string line = line_of(run, *place);
    const std::string seen = place->sign() != RankPlace::Sign::sample
                                 ? ""
                                 : "last seen " + first_clause(place->doing()) + (line.empty() ? "" : " at " + line);
    describe::drawn("stall", seen, rect);
    outline(rect, faded(ink, 0.5F), px(1));
    Rect room = rect.within(area.plot).inset(px(6), 0);
    const Words words{"", "in no call for " + duration_text(last_ns - *since_ns), seen};
    // The mark of the call that it missed may lie where the words would.
    if (!placed.row.marks.empty()) {
        const float mark_x = area.x_of(static_cast<double>(run.enter_ns(placed.row.marks.back().call)));
        if (mark_x < room.left + std::max(text_width(words.operation, Font::small), text_width(seen, Font::small)))
            room.left = std::max(room.left, mark_x + px(18));
    }
    paint_words(room, words, ink, ink, Font::small);
}

}  // namespace

std::optional<RankPlace> place_outside_calls(const Run& run, ProcessId process) {
    if (process >= run.verdict.trace.processes.size() || run.standing(process).fate == Fate::finished) return {};
    RankPlace place{run, process};
    if (place.sign() == RankPlace::Sign::call) return {};
    return place;
}

void paint_last_cell(const Run& run, ProcessId process, const Rect& rect, bool with_text) {
    const std::optional<RankPlace> place = place_outside_calls(run, process);
    if (!place) return;
    const Finding* const guilt = guilt_of(run, process);
    describe::drawn("ending", place->doing(), rect);
    guilt != nullptr ? fill(rect, colour_of(guilt->severity), px(3)) : outline(rect, palette().faint, px(1), px(3));
    if (!with_text) return;

    const float width = rect.width() - px(12);
    const auto room = static_cast<size_t>(std::max(1.0F, (rect.height() - px(4)) / px(14)));
    const std::string line = room > 1 ? line_of(run, *place) : "";
    const size_t room_for_text = room - (line.empty() ? 0 : 1);
    const std::string text = place->sign() == RankPlace::Sign::last_call ? "in no call" : place->doing();
    std::vector<std::string> lines = wrap_text(text, width, Font::small);
    if (lines.size() > room_for_text) lines = wrap_text(first_clause(text), width, Font::small);
    if (lines.size() > room_for_text) lines = {first_clause(text)};
    if (!line.empty()) lines.push_back(keep_tail(line, width, Font::small));
    Rect rest = rect.inset(px(6), 0).middle(px(14) * static_cast<float>(lines.size()));
    for (const std::string& each : lines)
        paint_text(rest.cut_top(px(14)), each, guilt != nullptr ? palette().on_strong : palette().dim, Font::small);
}

void paint_lane_end(const Session& session, const LaneArea& area, const LaneArea::Placed& placed) {
    paint_stall(session, area, placed);
    const Run& run = session.run();
    const ProcessId id = placed.lane.process;
    const Ending ending = run.trace.processes[id].ending;
    if (ending.kind == EndKind::running) return;
    const bool failed = ending.kind == EndKind::aborted || ending.kind == EndKind::crashed ||
                        (ending.kind == EndKind::exited && ending.code != 0);
    const bool stopped = ending.kind == EndKind::killed || ending.kind == EndKind::guard;
    const Colour colour = failed ? palette().error : stopped ? palette().dim : palette().faint;
    const float x = area.x_of(static_cast<double>(run.last_seen_ns(id)));
    Rect rest = track_of(placed.rect, false).between(x + px(12), area.plot.right);
    if (x < area.plot.left || rest.width() < px(14)) return;
    const Icon icon = failed                           ? Icon::error
                      : stopped                        ? Icon::pause
                      : ending.kind == EndKind::exited ? Icon::good
                                                       : Icon::dot;
    paint_icon(rest.cut_left(px(12)).centre(), icon, colour, 12);
    rest.cut_left(px(4));
    const std::optional<RankPlace> place = failed ? place_outside_calls(run, id) : std::nullopt;
    const std::string line = place && place->sign() == RankPlace::Sign::failure ? line_of(run, *place) : "";
    paint_words(rest, {"", ending_text(ending), line.empty() ? "" : "at " + line}, colour, colour, Font::small);
}

}  // namespace lockstep::viewer
