// The Inspector for a rank that waits, stalls or has failed: what it is doing, its stack, and the source there.
#include "viewer/state/rank_place.hpp"

#include "analysis/unwinding.hpp"
#include "analysis/wording/places.hpp"
#include "model/text.hpp"
#include "viewer/panels/source_text.hpp"
#include "viewer/state/cause.hpp"

namespace lockstep::viewer {
namespace {

constexpr size_t most_awaited_listed = 32;
constexpr size_t longest_failure_text = 4000;

using Frames = std::vector<const Site*>;

std::string circumstances(const Run& run, ProcessId id, const RankPlace& place) {
    const Process& process = run.verdict.trace.processes[id];
    const Standing& standing = run.standing(id);
    std::string text;
    const auto add = [&](const std::string& fact) { text += (text.empty() || fact.empty() ? "" : " · ") + fact; };
    if (standing.blocked && place.sign() != RankPlace::Sign::failure && place.sign() != RankPlace::Sign::sample) {
        const std::string time = process.times_known && standing.for_ns > 0 ? " " + duration_text(standing.for_ns) : "";
        const std::string whom =
            standing.waits_for.empty() ? "" : " for " + processes_text(run.verdict.trace, standing.waits_for);
        if (!time.empty() || !whom.empty()) add((is_alive(standing.fate) ? "has waited" : "waited") + time + whom);
    }
    add(place.ending());
    if (!process.host.empty()) add("on " + process.host + ", pid " + std::to_string(process.pid));
    return capitalised(text);
}

void draw_frames(Session& session, const Frames& frames, const Site* chosen) {
    ImGui::PushStyleVar(ImGuiStyleVar_ItemSpacing, {0, px(3)});
    for (size_t index = 0; index < frames.size(); ++index) {
        const Site& site = *frames[index];
        ListRow row = list_row(static_cast<int>(index), px(16), &site == chosen);
        if (!row.visible) continue;
        describe::drawn("frame", site.description(), row.rect);
        paint_frame_row(site, row);
        if (row.clicked) session.select_frame(site);
    }
    ImGui::PopStyleVar();
    ImGui::Dummy({0, 0});
}

void write_what_else_is_known(const Run& run, ProcessId id, const RankPlace& place) {
    if (const Failure* const failure = failure_of(run.verdict.trace.processes[id])) {
        const std::string text = failure->text.substr(0, longest_failure_text);
        if (place.sign() != RankPlace::Sign::failure) write("It then " + failure_text(*failure), palette().dim);
        if (const size_t rest = text.find('\n'); rest != std::string::npos) write(text.substr(rest + 1), palette().dim);
    }
    write(place.nearest_call(), palette().dim);
}

void draw_story(Session& session, const RankPlace& place, const Frames& frames, const Site* chosen, Colour colour,
                const Rect& area) {
    const Selection selection = session.selection();
    const Region region{"place", area};
    describe::drawn("place", place.doing(), area);
    write(capitalised(place.doing()), colour, Font::bold);
    const std::vector<std::string> awaited = place.awaited();
    for (size_t index = 0; awaited.size() > 1 && index < std::min(awaited.size(), most_awaited_listed); ++index)
        write("For " + awaited[index], palette().text);
    write(circumstances(session.run(), selection.process, place), palette().dim);
    if (place.sign() == RankPlace::Sign::last_call && !frames.empty())
        write("No stack was taken there. That call came from:", palette().dim);
    draw_frames(session, frames, chosen);
    write_what_else_is_known(session.run(), selection.process, place);
    if (!selection.call) return;
    Rect row = next_row(px(26));
    const bool is_own = selection.call.process == selection.process;
    if (button_left(row, is_own ? "Compare its call" : "Show the call that it missed"))
        session.select_call(selection.call, Reveal::jump);
}

}  // namespace

void draw_rank_place(App& app, Rect area) {
    Document& document = *app.document();
    Session& session = document.session;
    const Run& run = session.run();
    const ProcessId process = session.selection().process;
    const PlaceChoice choice = session.selection().place.value_or(PlaceChoice{});
    const RankPlace place{run, process, choice.thread};

    Frames frames = place.frames(session.all_frames);
    if (choice.frame && find_frame(frames, *choice.frame) == nullptr) frames = place.frames(true);
    const Site* chosen = choice.frame ? find_frame(frames, *choice.frame) : nullptr;
    if (chosen == nullptr && !frames.empty()) {
        const auto own = std::ranges::find(frames, FrameRole::own, &Site::role);
        chosen = own != frames.end() ? *own : frames.front();
    }

    const Finding* const guilt = run.finding(run.cause->guilt[process]);
    const Colour colour = guilt != nullptr ? colour_of(guilt->severity) : palette().accent;
    if (chosen != nullptr) {
        Rect source = area.cut_right(area.width() * 0.55F);
        fill(source.cut_left(px(1)), palette().border);
        paint_text(source.cut_top(px(24)).inset(px(8), 0), chosen->description(), palette().dim, Font::small);
        // A running rank moves on.
        const bool follows_rank = run.running && !choice.frame && !source.contains(ImGui::GetMousePos());
        draw_source(document, *chosen, source, colour, document.inspection.begin_scroll() || follows_rank);
    }
    draw_story(session, place, frames, chosen, guilt != nullptr ? colour : palette().text, area);
}

}  // namespace lockstep::viewer
