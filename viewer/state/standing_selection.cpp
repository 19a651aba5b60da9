// What a Session opens on, and how it selects where a rank stands.
#include <algorithm>

#include "viewer/state/cause.hpp"
#include "viewer/state/incident.hpp"
#include "viewer/state/rank_place.hpp"
#include "viewer/state/session.hpp"
#include "viewer/state/stacks.hpp"

namespace lockstep::viewer {

void Session::choose_first_view() {
    const Cause& cause = *run().cause;
    const Finding* const finding = cause.is_explained() ? run().gravest() : nullptr;
    const auto is_blocked = [&](const Crowd& crowd) { return run().standing(crowd.processes.front()).blocked; };
    if (!cause.halted) {
        const bool has_little_else = run().call_count <= 2 * std::ssize(run().trace.processes);
        if (cause.finding == 0 && !run().running && run().message_count > 0 && has_little_else) view = View::timeline;
    } else if (finding != nullptr && (!traits_of(finding->kind).is_outcome || finding->kind == Kind::died_in_call)) {
        view = View::aligned;
    } else if ((finding == nullptr || finding->kind != Kind::rank_failed) &&
               std::ranges::any_of(run().crowds, is_blocked)) {
        view = View::hang;
    } else {
        view = run().stacks->has_frames ? View::stacks : View::hang;
    }
}

// With nothing at fault, the Inspector starts on the straggler. Without one it starts on the first call, or on the last
// if the first ones are not shown.
void Session::choose_first_selection() {
    const std::vector<Finding>& findings = run().analysis.findings;
    if (const auto slow = std::ranges::find(findings, Kind::straggler, &Finding::kind); slow != findings.end())
        return select_finding_here(slow->id);
    const bool from_the_start = run().part.is_whole() && run().first_ns == run().earliest_ns;
    from_the_start ? step_call(1, false) : select_column(no_id, sheet().columns.size() - 1);
    // That would open the loop that the run begins with.
    if (from_the_start) aligned.reveal = Reveal::none;
}

void Session::select_cause() {
    const Finding* const gravest = run().gravest();
    // Only an error is a reason to stop following a job.
    const bool keep_following =
        following && run().running && (gravest == nullptr || gravest->severity != Severity::error);
    if (const ProcessId process = run().cause->process; process != no_id) {
        const Selection wanted = standing_of(process);
        if (wanted.process == selection_.process && wanted.call == selection_.call && wanted.place == selection_.place)
            return;
        run().running ? select_standing_here(process) : select_standing(process);
        seek(halt_ns(run()));
    } else if (gravest != nullptr && gravest->id != selection_.finding) {
        keep_following ? select_finding_here(gravest->id) : select_finding(gravest->id);
    } else {
        // The job has got going again.
        if (gravest == nullptr) clear_selection();
        return;
    }
    selected_unasked_ = true;
    following = keep_following;
}

Selection Session::standing_of(ProcessId process) const {
    Selection selection{.process = process};
    if (process >= run().verdict.trace.processes.size()) return selection;
    const Standing& standing = run().standing(process);
    const RankPlace::Sign sign = RankPlace{run(), process}.sign();
    const CallRef call = run().shown_call(standing.call);
    const bool is_the_call = call && (sign == RankPlace::Sign::call || standing.fate == Fate::finished);
    // A Wait may be for a collective, and a crash may be inside one.
    if (is_the_call || (call && standing.blocked && !run().exit_ns(call))) selection.call = call;
    if (!is_the_call) selection.place.emplace();
    return selection;
}

void Session::select_standing(ProcessId process) {
    select_standing_here(process);
    const CallRef call = run().standing(process).call;
    if (call && (!run().shown_call(call) || travelling()))
        travel_to(call, [this, process] { select_standing_here(process); });
}

void Session::select_standing_here(ProcessId process) {
    if (process >= run().trace.processes.size()) return;
    select(standing_of(process), Reveal::jump);
    if (selection_.finding == 0) selection_.finding = run().cause->guilt[process];
    // A note may tell how the job was ended.
    const std::vector<Finding>& findings = run().analysis.findings;
    const auto ending =
        std::ranges::find_if(findings, [](const Finding& each) { return traits_of(each.kind).is_outcome; });
    if (selection_.finding == 0 && process == run().cause->process && ending != findings.end())
        selection_.finding = ending->id;
}

void Session::select_place(ProcessId process, PlaceChoice choice) {
    Selection selection = standing_of(process);
    selection.place = std::move(choice);
    selection.finding = run().cause->guilt[process];
    select(selection, Reveal::none);
    aligned.reveal = Reveal::jump;
}

void Session::select_frame(const Site& frame) {
    if (selection_.place) selection_.place->frame = frame;
    selected_unasked_ = false;
}

}  // namespace lockstep::viewer
