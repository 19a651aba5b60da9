#include "viewer/state/session.hpp"

#include <algorithm>
#include <thread>
#include <utility>

#include "model/error.hpp"
#include "viewer/state/cause.hpp"
#include "viewer/state/incident.hpp"
#include "viewer/state/loop_layout.hpp"
#include "viewer/state/moment.hpp"
#include "viewer/state/stack_sampler.hpp"

namespace lockstep::viewer {
namespace {

constexpr size_t most_unfolded_ranks = 8;
constexpr double playback_duration_s = 20;

}  // namespace

Session::Session(std::vector<std::string> paths, bool wait, Wake wake)
    : paths_{std::move(paths)},
      source_{paths_, wait, std::move(wake)},
      status_{.task = "Opening"},
      loops_{std::make_unique<LoopLayout>()},
      sampler_{std::make_unique<StackSampler>(paths_.front())} {}

Session::~Session() = default;

std::string Session::title() const {
    std::string path = paths_.front();
    while (path.size() > 1 && path.back() == '/') path.pop_back();
    const std::string name = path.substr(path.rfind('/') + 1);
    return paths_.size() == 1 ? name : name + " and " + std::to_string(paths_.size() - 1) + " more";
}

void Session::update(double elapsed_s) {
    if (loaded()) look_closer_if_need_be();
    Snapshot before = std::exchange(status_, source_.status()).snapshot;
    if (!loaded()) return;
    if (before.sheet != status_.snapshot.sheet) adopt(before);
    if (travelling() && status_.snapshot.request == awaited_request_) {
        timeline.placed = timeline.placed && before.run->part.index == run().part.index;
        std::exchange(on_arrival_, nullptr)();
    }
    // Freeing a large run takes several frames' time.
    if (before.sheet && before.sheet != status_.snapshot.sheet) std::thread{[last = std::move(before)] {}}.detach();
    if (!travelling()) tell_source_where_to_stay();
    sampler_->update(run().running && view == View::stacks);
    if (!playing) return;
    const double share = elapsed_s * playback_speed / playback_duration_s;
    const double step_ns = std::max(1.0, share * static_cast<double>(run().last_ns - run().first_ns));
    seek(playhead_ns + static_cast<int64_t>(step_ns));
    playing = playhead_ns < run().last_ns || (run().running && run().part.is_last());
}

TimeSpan Session::span_in_view() const {
    return {static_cast<int64_t>(timeline.axis.first()), static_cast<int64_t>(timeline.axis.last())};
}

const Traffic* Session::traffic() const {
    const Snapshot& now = status_.snapshot;
    return (now.close_up && now.close_up->span.covers(span_in_view()) ? now.close_up : now.traffic).get();
}

const HeatMap* Session::heat_map() const {
    const Snapshot& now = status_.snapshot;
    return now.traffic ? &now.traffic->waiting : now.timing ? &now.timing->waiting : nullptr;
}

// That pays once a grain is about a pixel wide, and the view is a small share of what was read.
void Session::look_closer_if_need_be() {
    const Traffic* const shown = traffic();
    if (view != View::timeline || !timeline.placed || shown == nullptr || shown->latest_only) return;
    const double read_ns = std::min(shown->span.width(), static_cast<double>(run().last_ns - run().earliest_ns));
    const double width_ns = timeline.axis.width();
    if (static_cast<double>(shown->grain_ns) * 1000 > width_ns && read_ns > 6 * width_ns)
        source_.look_closer(span_in_view());
}

void Session::adopt(const Snapshot& before) {
    fold_lanes();
    if (before.run) {
        carry_place_over(before);
    } else {
        loops_->lay_out(sheet().landmarks, {});
        following = (run().running && run().part.is_last()) || run().trace.processes.empty();
        playhead_ns = run().first_ns;
        choose_first_view();
    }
    selection_.column = column_of(selection_);
    if (selection_.anchor_column >= sheet().columns.size()) selection_.anchor_column = no_id;
    if (before.sheet && before.sheet->filter != sheet().filter) {
        selection_.anchor_column = no_id;
        aligned.reveal = Reveal::jump;
        lane_scroll = 0;
    }
    if (selected_unasked_ && !travelling()) select_cause();
    if (!before.run && selection_ == Selection{} && !following) choose_first_selection();
    seek(following ? run().last_ns : playhead_ns);
}

uint32_t Session::column_of(const Selection& selection) const {
    if (!selection.call) return no_id;
    const CallRef whole = run().trace.parent(selection.call);
    const CallRef call = whole ? whole : selection.call;
    const uint32_t column = sheet().rows[call.process].column_of(call.index);
    if (column != no_id || selection.process == no_id) return column;
    for (const Mark& mark : sheet().rows[selection.process].marks) {
        if (mark.call == call) return mark.column;
    }
    return no_id;
}

void Session::select(Selection selection, Reveal reveal) {
    if (selection.column == no_id) selection.column = column_of(selection);
    if (selection.finding == 0 && selection.column != no_id) {
        // A column may hold several communicators' collectives, of which only one is at fault.
        const Mark* mark = sheet().rows[selection.process].mark_at(selection.column);
        const Finding* here = run().finding(sheet().columns[selection.column].finding);
        if (mark != nullptr) {
            selection.finding = mark->finding;
        } else if (here != nullptr && selection.call && here->comm == run().trace.context(selection.call).comm) {
            selection.finding = here->id;
        }
    }
    selection_ = selection;
    reveal_stack = view != View::stacks || reveal == Reveal::jump;
    selected_unasked_ = false;
    following = false;
    (view == View::timeline ? aligned : timeline).reveal = Reveal::jump;
    (view == View::timeline ? timeline : aligned).reveal = reveal;
    if (selection.call && view != View::playback) seek(run().enter_ns(selection.call));
}

void Session::select_finding(int32_t id) {
    const Finding* judged = run().finding_in_verdict(id);
    if (judged == nullptr) return;
    const ShownMessage* const message = leading_message(*judged);
    // The Aligned view has no messages.
    if (message != nullptr && view == View::aligned) view = View::timeline;
    select_finding_here(id);
    // A refresh may give the finding another id on the way.
    const auto select_again = [this] {
        const bool unasked = selected_unasked_;
        select_finding_here(selection_.finding);
        selected_unasked_ = unasked;
    };
    if (judged->call && (!selection_.call || travelling())) travel_to(judged->call, select_again);
    if (message != nullptr && (!run().shows(*message) || travelling())) {
        const CallKey next{message->process, message->next_call};
        travel([next](const Parts& parts) { return parts.with_call(next); }, select_again);
    }
}

void Session::select_finding_here(int32_t id) {
    const Finding* finding = run().finding(id);
    if (finding == nullptr) return;
    Selection selection{.process = finding->call.process, .call = finding->call, .finding = id};
    if (!finding->suspects.empty() &&
        (!finding->call || !std::ranges::binary_search(finding->suspects, run().trace.rank(finding->call)))) {
        const ProcessId suspect = run().process_of(finding->world, finding->suspects.front());
        if (suspect != no_id) selection.process = suspect;
    }
    // These are about where a rank stood, and not about a call of its own.
    const Finding& judged = *run().finding_in_verdict(id);
    const bool names_nothing =
        traits_of(finding->kind).is_outcome && !judged.call && leading_message(judged) == nullptr;
    const bool left_early =
        finding->kind == Kind::missing_rank && selection.process != selection.call.process &&
        ended_badly(run().standing(selection.process).fate) &&
        std::ranges::any_of(judged.groups, [](const RankGroup& each) { return !each.stack.empty(); });
    if (finding->kind == Kind::rank_failed || finding->kind == Kind::stalled_rank || names_nothing || left_early) {
        if (selection.process == no_id && !run().crowds.empty())
            selection.process = run().crowds.front().processes.front();
        if (selection.process < run().verdict.trace.processes.size()) selection.place.emplace();
    }
    show_consequences |= finding->follows != 0;
    select(selection, Reveal::jump);
    if (selection.call) seek(run().enter_ns(selection.call));
    if (const ShownMessage* const message = leading_message(judged))
        seek(message->enter_ns + run().analysis.clocks[message->process].offset_ns);
    const bool never_ended = traits_of(finding->kind).is_outcome || (selection.call && !run().exit_ns(selection.call));
    if (never_ended && run().cause->halted && run().part.is_last()) seek(halt_ns(run()));
}

void Session::select_exchange(const Exchange& exchange) {
    select({.process = exchange.own.process, .exchange = std::make_shared<Exchange>(exchange)}, Reveal::none);
    seek(exchange.own.moment_ns());
}

void Session::select_call(CallRef call, Reveal reveal) {
    if (!call) return;
    const CallRef whole = run().trace.parent(call);
    select({.process = call.process, .call = whole ? whole : call}, reveal);
}

void Session::select_cell(ProcessId process, uint32_t column, bool extend) {
    if (column >= sheet().columns.size()) return;
    const Row& row = sheet().rows[process];
    Selection selection{.process = process, .call = sheet().columns[column].call, .column = column};
    if (const Cell* cell = row.cell_at(column)) {
        selection.call = {process, cell->call};
    } else if (const Mark* mark = row.mark_at(column)) {
        selection.call = mark->call;
    }
    const bool never_got_there = run().part.is_last() && (row.cells.empty() || row.cells.back().column < column);
    if (never_got_there && !extend && standing_of(process).place) selection.place.emplace();
    if (extend)
        selection.anchor_column = selection_.anchor_column != no_id ? selection_.anchor_column : selection_.column;
    select(selection, Reveal::scroll);
}

void Session::step_finding(int direction) {
    const std::vector<Finding>& findings = run().analysis.findings;
    const auto count = static_cast<int32_t>(findings.size());
    auto index = static_cast<int32_t>(std::ranges::find(findings, selection_.finding, &Finding::id) - findings.begin());
    if (index == count && direction > 0) index = -1;
    for (int32_t tries = 0; tries < count; ++tries) {
        index = (index + direction + count) % count;
        if (show_consequences || findings[index].follows == 0) return select_finding(findings[index].id);
    }
}

void Session::step_call(int direction, bool extend) {
    if (lanes_.all.empty() || sheet().columns.empty()) return;
    const bool shown = selection_.process != no_id && lanes_.lane_of[selection_.process] != no_id;
    const ProcessId process = shown ? selection_.process : lanes_.all.front().process;
    const Row& row = sheet().rows[process];
    int64_t column = selection_.column != no_id ? int64_t{selection_.column} + direction : int64_t{leftmost_column()};
    for (; column >= 0 && column < std::ssize(sheet().columns); column += direction) {
        if (row.cell_at(column) != nullptr || row.mark_at(column) != nullptr)
            return select_cell(process, column, extend);
    }
}

void Session::step_lane(int distance) {
    if (lanes_.all.empty()) return;
    const uint32_t lane = selection_.process == no_id ? no_id : lanes_.lane_of[selection_.process];
    const int64_t next =
        lane == no_id ? 0 : std::clamp<int64_t>(int64_t{lane} + distance, 0, std::ssize(lanes_.all) - 1);
    const uint32_t column = selection_.column != no_id ? selection_.column : leftmost_column();
    select_cell(lanes_.all[next].process, column);
}

void Session::set_filter_text(std::string text) {
    filter_text_ = std::move(text);
    filter_error_.clear();
    try {
        const std::optional<int64_t> comm = filter_.comm;
        filter_ = Filter::parse(filter_text_);
        filter_.comm = comm;
        source_.set_filter(filter_);
    } catch (const Error& error) {
        filter_error_ = error.what();
    }
}

void Session::set_only_comm(CommId comm) {
    filter_.comm = comm == no_id ? std::nullopt : std::optional{run().trace.comms[comm].number};
    source_.set_filter(filter_);
}

bool Session::folded() const { return fold_.value_or(run().trace.processes.size() > most_unfolded_ranks); }

void Session::toggle_folding() {
    fold_ = !folded();
    opened_.clear();
    fold_lanes();
}

void Session::toggle_lane(const RankLane& lane) {
    if (lane.opened_from != no_id) {
        opened_.erase(lane.opened_from);
    } else if (lane.count > 1) {
        opened_.insert(lane.process);
    }
    fold_lanes();
}

void Session::toggle_loops() {
    const uint32_t leftmost = leftmost_column();
    loops_->set_all_open(loops_->all_folded());
    aligned.axis.shift(loops_->position_of(leftmost) - aligned.axis.first());
}

void Session::fold_lanes() { lanes_ = Lanes{run(), sheet(), folded(), opened_}; }

void Session::seek(int64_t time_ns) { playhead_ns = std::clamp(time_ns, run().earliest_ns, run().last_ns); }

void Session::toggle_playing() {
    playing = !playing;
    following = false;
    if (playing && playhead_ns >= run().last_ns) playhead_ns = run().first_ns;
}

void Session::step_playhead(int direction) {
    playing = following = false;
    seek(next_change_ns(*this, direction));
}

}  // namespace lockstep::viewer
