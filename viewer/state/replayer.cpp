#include "viewer/state/replayer.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>

#include "analysis/message_fields.hpp"
#include "model/error.hpp"
#include "store/trace_file.hpp"
#include "viewer/state/far_host.hpp"

namespace lockstep::viewer {
namespace {

std::vector<replay::ColumnRange> selected_ranges(const Run& run, const Sheet& sheet, const Selection& selection) {
    std::map<CommId, replay::ColumnRange> by_comm;
    const auto add = [&](CallRef call) {
        const uint32_t column = run.comm_column_of(call);
        if (column == no_id) return;
        const CommId comm = run.trace.context(call).comm;
        replay::ColumnRange& range = by_comm.try_emplace(comm, replay::ColumnRange{comm, column, column}).first->second;
        range.first = std::min(range.first, column);
        range.last = std::max(range.last, column);
    };
    add(selection.call);
    for (ProcessId process = 0; selection.is_range() && process < sheet.rows.size(); ++process) {
        const std::span<const Cell> cells = sheet.rows[process].cells;
        const auto [first, last] = std::minmax(selection.column, selection.anchor_column);
        for (auto cell = std::ranges::lower_bound(cells, first, {}, &Cell::column);
             cell != cells.end() && cell->column <= last; ++cell) {
            add({process, cell->call});
        }
    }
    std::vector<replay::ColumnRange> ranges;
    ranges.reserve(by_comm.size());
    for (const auto& entry : by_comm) ranges.push_back(entry.second);
    return ranges;
}

// A replay is one launch: that of the selected call, or else the first.
std::vector<replay::ColumnRange> ranges_of_part(const Run& run, const Selection& selection) {
    std::optional<int32_t> world;
    if (selection.call) world = run.trace.processes[selection.call.process].world;
    std::vector<replay::ColumnRange> ranges;
    for (CommId comm = 0; comm < run.trace.comms.size(); ++comm) {
        const uint32_t columns = run.analysis.alignments[comm].columns();
        if (columns == 0 || run.trace.comms[comm].world != world.value_or(run.trace.comms[comm].world)) continue;
        world = run.trace.comms[comm].world;
        ranges.push_back({comm, 0, columns - 1});
    }
    if (ranges.empty()) throw Error{"this part has no calls on a communicator"};
    return ranges;
}

replay::Selection calls_to_replay(ReplayScope scope, const Snapshot& snapshot, const Selection& selection) {
    const Run& run = *snapshot.run;
    if (scope == ReplayScope::finding) return {.finding = selection.finding};
    if (scope == ReplayScope::calls) return {.ranges = selected_ranges(run, *snapshot.sheet, selection)};
    if (run.part.is_whole()) return {.all = true};
    return {.ranges = ranges_of_part(run, selection)};
}

std::vector<replay::Edit> parse_edits(const ArgumentEdits& edits, int32_t rank_count) {
    std::string text;
    for (const auto& [key, value] : {std::pair{"count", edits.count}, std::pair{"dtype", edits.dtype},
                                     std::pair{"root", edits.root}, std::pair{"op", edits.op}}) {
        if (!value.empty()) text += (text.empty() ? "" : ",") + std::string{key} + "=" + value;
    }
    if (text.empty()) return {};
    replay::Edit edit = replay::parse_edit(text);
    for (const auto& [first, last] : edits.ranks.empty() ? RankRanges{} : parse_rank_ranges(edits.ranks)) {
        if (last >= rank_count) throw Error{"the trace has no rank " + std::to_string(last)};
        for (int32_t rank = first; rank <= last; ++rank) edit.ranks.push_back(rank);
    }
    return {edit};
}

// A finding may need calls beyond the edge of the part, or messages, and the verdict has them all. A part's messages
// come from a connection of the replay's own, since the viewer's belongs to another thread.
std::shared_ptr<const Excerpt> excerpt_for(ReplayScope scope, const Run& run, const std::string& path) {
    const bool has_messages = run.message_count > 0;
    if (scope == ReplayScope::finding)
        return run.part.is_whole() && !has_messages ? run.shown_owner : run.verdict_owner;
    if (!has_messages || run.running || !is_trace(path)) return run.shown_owner;
    return TraceFile{path}.run().with_messages(run.shown_owner, replay::most_messages);
}

}  // namespace

Replayer::~Replayer() {
    task_.reset();
    std::error_code ignored;
    if (!folder_.empty()) std::filesystem::remove_all(folder_, ignored);
}

bool Replayer::allows(const Session& session, ReplayScope scope) {
    const Selection& selection = session.selection();
    if (scope == ReplayScope::finding) {
        const Finding* const finding = session.run().finding_in_verdict(selection.finding);
        return finding != nullptr && (selection.call || names_message(*finding)) && !selection.is_range();
    }
    if (scope == ReplayScope::all_shown) return true;
    return selection.call && (selection.is_range() || session.run().comm_column_of(selection.call) != no_id);
}

ReplayScope Replayer::scope(const Session& session) const {
    for (const ReplayScope each : {wanted_scope, ReplayScope::finding, ReplayScope::calls}) {
        if (allows(session, each)) return each;
    }
    return ReplayScope::all_shown;
}

Replayer::Planner Replayer::planner(const Session& session, replay::DataReader reader) const {
    return [snapshot = session.status().snapshot, selection = session.selection(), chosen = scope(session),
            typed = edits, read_data = std::move(reader), path = session.paths().front()](bool fixed) {
        const Run& run = *snapshot.run;
        const replay::Request request{.selection = calls_to_replay(chosen, snapshot, selection),
                                      .edits = parse_edits(typed, run.rank_count),
                                      .fixed = fixed,
                                      .trace_path = path};
        const std::shared_ptr<const Excerpt> calls = excerpt_for(chosen, run, path);
        return replay::make_plan(calls->trace, calls->analysis, request, read_data);
    };
}

Replayer::Subject Replayer::subject(const Session& session) const {
    const Run& run = session.run();
    const Selection& selection = session.selection();
    Subject now{.scope = scope(session),
                .part = run.part.index,
                .findings = run.analysis.findings.size(),
                .running = run.running,
                .edits = edits,
                .mpi = mpi};
    if (now.scope == ReplayScope::finding) now.finding = selection.finding;
    if (now.scope != ReplayScope::calls) return now;
    now.call = key_of(run.trace, selection.call);
    if (selection.is_range()) now.range_columns = int64_t{selection.anchor_column} - selection.column;
    return now;
}

const std::string* Replayer::why_no_fix(const Session& session) {
    if (fix_check_ && !fix_check_->done()) return nullptr;
    const Subject now = subject(session);
    const bool library_failed = library_failed_ && replayed_ == now;
    if (fix_check_ && fix_asked_for_ == now && fix_asked_after_library_failed_ == library_failed)
        return &fix_check_->error();
    fix_asked_for_ = now;
    fix_asked_after_library_failed_ = library_failed;
    const replay::Result before{.cause = library_failed ? replay::Cause::library : replay::Cause::none};
    fix_check_ = std::make_unique<Task>(
        [plan = planner(session, {}), before](Task::Control&) { replay::confirm_fix(*plan(true), before); }, wake_);
    return nullptr;
}

// Without a folder for it, a replay just goes unrecorded.
std::string Replayer::next_trace_path() {
    if (folder_.empty()) {
        std::error_code error;
        std::string pattern = std::filesystem::temp_directory_path(error) / "lockstep-viewer-XXXXXX";
        if (error || mkdtemp(pattern.data()) == nullptr) return {};
        folder_ = pattern;
    }
    return folder_ + "/replay-" + std::to_string(++replays_) + ".db";
}

void Replayer::start(const Session& session, bool fixed) {
    if (task_) return;
    error_ = news_ = pending_news_ = "";
    outcome_.reset();
    replayed_ = subject(session);
    library_failed_ = false;
    pending_ = std::make_shared<ReplayOutcome>();
    const auto work = [plan = planner(session, session.data_reader()), outcome = pending_, fixed, chosen_mpi = mpi,
                       trace_path = next_trace_path(), wake = wake_](Task::Control& control) {
        const auto run = [&](const replay::Plan& each, double from, double share, const std::string& record_to) {
            const auto progress = [&](double fraction) {
                control.fraction = from + share * fraction;
                wake();
            };
            return replay::run(
                each, {.mpi = chosen_mpi, .trace_path = record_to, .cancel = &control.cancelled, .progress = progress});
        };
        const replay::PlanPtr wanted = plan(fixed);
        if (fixed && !control.cancelled) outcome->before = run(*plan(false), 0, 0.5, "");
        if (fixed && !control.cancelled) replay::confirm_fix(*wanted, *outcome->before);
        if (!control.cancelled) outcome->result = run(*wanted, fixed ? 0.5 : 0, fixed ? 0.5 : 1, trace_path);
    };
    task_ = std::make_unique<Task>(work, wake_);
}

void Replayer::save_reproducer(const Session& session, const std::string& path) {
    if (task_) return;
    error_ = news_ = "";
    pending_.reset();
    pending_news_ = "Saved the reproducer as " + with_host(path);
    const auto work = [plan = planner(session, session.data_reader()), path](Task::Control& control) {
        const replay::Language language = replay::language_of(path);
        const std::string source = replay::reproducer(*plan(false), language);
        if (control.cancelled) return;
        std::ofstream file{path};
        file << source;
        file.close();
        if (!file) throw Error{"cannot write " + path + ": " + std::strerror(errno)};
    };
    task_ = std::make_unique<Task>(work, wake_);
}

void Replayer::cancel() {
    if (task_) task_->cancel();
}

void Replayer::update() {
    if (!task_ || !task_->done()) return;
    if (task_->cancelled()) {
        news_ = "Cancelled.";
    } else if (!task_->error().empty()) {
        error_ = task_->error();
    } else {
        news_ = pending_news_;
        if (pending_)
            library_failed_ = (pending_->before ? *pending_->before : pending_->result).cause == replay::Cause::library;
        if (pending_) outcome_ = std::move(pending_);
    }
    task_.reset();
}

}  // namespace lockstep::viewer
