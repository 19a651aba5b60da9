// Runs the selection again as a real MPI job, and shows what each rank got.
#include <tuple>
#include <utility>

#include "analysis/next_steps.hpp"
#include "viewer/panels/panels.hpp"
#include "viewer/ui/commands.hpp"

namespace lockstep::viewer {
namespace {

std::string outcome_text(replay::Outcome outcome) {
    std::string text{replay::outcome_name(outcome)};
    std::ranges::replace(text, '_', ' ');
    return text;
}

void paint_outcome(Rect& row, replay::Outcome outcome, Font font = Font::body) {
    const bool clean = outcome == replay::Outcome::clean;
    const Colour colour = clean ? palette().good : palette().error;
    paint_icon(row.cut_left(px(14)).centre(), clean ? Icon::good : Icon::error, colour);
    row.cut_left(px(5));
    paint_next(row, outcome_text(outcome), colour, font, 12);
}

void draw_controls(App& app, const std::string* no_fix, Rect row) {
    const Session& session = app.document()->session;
    Replayer& replayer = app.document()->replayer;
    const bool busy = replayer.task() != nullptr;
    if (button_left(row, "Replay", busy ? Look::disabled : Look::primary)) start_replay(app, false);
    explain("Run these calls again with the recorded arguments (r)");
    const bool has_fix = no_fix != nullptr && no_fix->empty();
    if (button_left(row, "Replay fixed", busy || !has_fix ? Look::disabled : Look::plain)) start_replay(app, true);
    explain(has_fix             ? "Run them as recorded, then with the fault corrected (R)"
            : no_fix != nullptr ? capitalised(*no_fix)
                                : "Looking for a fix…");
    if (button_right(row, "Save reproducer…", busy ? Look::disabled : Look::plain))
        app.show_dialog(Dialog::save_reproducer);
    explain("Write a stand-alone C or Python program that makes these calls (Ctrl+S)");

    static const std::vector<std::string> mpis = replay::available_mpis();
    if (mpis.size() > 1 && row.width() > px(420)) {
        const auto place = std::ranges::find(mpis, replayer.mpi);
        const int chosen = drop_down(
            row.cut_right(px(140)), "MPI", place == mpis.end() ? 0 : static_cast<int>(place - mpis.begin()) + 1,
            static_cast<int>(mpis.size()) + 1, [](int index) { return index == 0 ? "Recorded MPI" : mpis[index - 1]; });
        if (chosen >= 0) replayer.mpi = chosen == 0 ? "" : mpis[chosen - 1];
    }

    row.cut_left(px(10));
    const std::pair<ReplayScope, std::string> scopes[] = {
        {ReplayScope::finding, "Finding " + std::to_string(session.selection().finding)},
        {ReplayScope::calls, session.selection().is_range() ? "Selected range" : "Selected call"},
        {ReplayScope::all_shown, session.run().part.is_whole() ? "Whole run" : "This part"}};
    for (const auto& [scope, name] : scopes) {
        if (!Replayer::allows(session, scope)) continue;
        if (button_left(row, name, scope == replayer.scope(session) ? Look::chosen : Look::quiet))
            replayer.wanted_scope = scope;
    }
}

void draw_edits(App& app, Rect row) {
    const Session& session = app.document()->session;
    ArgumentEdits& edits = app.document()->replayer.edits;
    const CallRef call = session.selection().call;
    const Fingerprint* recorded = call ? &session.run().trace.fingerprint(call) : nullptr;
    const Buffer* buffer = recorded != nullptr ? recorded->primary() : nullptr;
    const CallFields fields = call ? call_fields(session.run().trace, call) : CallFields{};
    const auto field = [&](const char* name, std::string& text, const std::string& hint, float width,
                           bool focus = false) {
        if (row.width() < text_width(name) + px(40)) return;
        paint_next(row, name, palette().dim, Font::body, 5);
        if (text_field(row.cut_left(px(width)), name, text, hint, focus).entered) start_replay(app, false);
        row.cut_left(px(12));
    };
    paint_next(row, "Change", palette().text, Font::body, 12);
    field("ranks", edits.ranks, "all", 70, app.take_focus(Focus::replay_edits));
    const bool counted = buffer != nullptr && buffer->count != unknown_count && !buffer->blocks;
    field("count", edits.count, counted ? std::to_string(buffer->count) : "", 100);
    field("dtype", edits.dtype, buffer != nullptr ? std::string{info(buffer->dtype()).name} : "", 86);
    field("root", edits.root, fields[Field::root], 52);
    field("op", edits.op, fields[Field::reduce_op], 64);
    const bool edited = !(edits.ranks + edits.count + edits.dtype + edits.root + edits.op).empty();
    if (edited && button_left(row, "Reset", Look::quiet)) edits = {};
}

// The same rank in the run before the fix, or null.
const replay::RankResult* as_recorded(const ReplayOutcome& outcome, const replay::RankResult& rank) {
    if (!outcome.before) return nullptr;
    const auto found = std::ranges::find(outcome.before->ranks, rank.rank, &replay::RankResult::rank);
    return found != outcome.before->ranks.end() ? &*found : nullptr;
}

void draw_ranks(Document& document, const ReplayOutcome& outcome, const Rect& area) {
    const replay::Result& result = outcome.result;
    const Region region{"replayed ranks", area};
    write(result.verdict, palette().text);
    for (const std::string& change : result.changes) write(change, palette().good);
    for (size_t index = 0; index < result.ranks.size(); ++index) {
        const replay::RankResult& rank = result.ranks[index];
        ListRow row = list_row(static_cast<int>(index), px(18), index == document.replayed_rank);
        if (!row.visible) continue;
        describe::drawn("outcome", "rank " + std::to_string(rank.rank) + ": " + outcome_text(rank.outcome), row.rect);
        paint_text(row.rect.cut_left(px(72)), "rank " + std::to_string(rank.rank), palette().text);
        if (outcome.before) {
            const Rect was = row.rect.cut_left(px(124));
            if (const replay::RankResult* const before = as_recorded(outcome, rank))
                paint_text(was, "was " + outcome_text(before->outcome), palette().dim);
        }
        paint_outcome(row.rect, rank.outcome);
        if (!rank.calls.empty()) {
            const replay::CallResult& call = rank.calls.front();
            paint_text(row.rect, call.detail.empty() ? call.arguments : call.detail, palette().dim);
            if (row.hovered) tooltip(call.call + "\n" + call.arguments + "\n" + call.detail);
        }
        if (row.clicked) document.replayed_rank = index;
    }
    if (outcome.before) write("Before: " + outcome.before->verdict, palette().dim, Font::small);
    for (const std::string& note : result.notes) write(note, palette().dim, Font::small);
}

void draw_value(const Rect& cell, std::string_view text, bool wrong) {
    const Rect box = Rect{cell}.cut_right(text_width(text, Font::mono) + px(6));
    if (wrong) {
        fill(box.inset(0, -px(1)), palette().error, px(3));
        describe::drawn("wrong", text, box);
    }
    paint_text(box.inset(px(3), 0), text, wrong ? palette().on_strong : palette().text, Font::mono, Align::right);
}

bool has_values(const replay::RankResult& rank) {
    return std::ranges::any_of(rank.calls, [](const replay::CallResult& call) { return !call.values.empty(); });
}

void draw_rows(const std::vector<replay::ValueRow>& values) {
    const bool has_recorded = std::ranges::any_of(values, [](const auto& value) { return !value.recorded.empty(); });
    const float columns = has_recorded ? 3 : 2;
    const float column = std::floor(std::min(px(170), (ImGui::GetContentRegionAvail().x - px(54)) / columns));
    const float width = px(54) + columns * column;
    Rect heads = next_row(px(14)).cut_left(width - px(3));
    for (const char* const head : {"expected", "replayed"})
        paint_text(heads.cut_right(column), head, palette().faint, Font::small, Align::right);
    if (has_recorded) paint_text(heads.cut_right(column), "recorded", palette().faint, Font::small, Align::right);
    paint_text(heads, "index", palette().faint, Font::small);
    // It starts just before the first wrong value, so that this is in view.
    const auto wrong =
        std::ranges::find_if(values, [](const auto& value) { return value.replayed_wrong || value.recorded_wrong; });
    const ptrdiff_t skipped = wrong == values.end() ? 0 : std::max<ptrdiff_t>(0, wrong - values.begin() - 1);
    for (const replay::ValueRow& value : std::span{values}.subspan(skipped)) {
        Rect row = next_row(px(14)).cut_left(width);
        draw_value(row.cut_right(column), value.expected, false);
        draw_value(row.cut_right(column), value.replayed, value.replayed_wrong);
        if (has_recorded) draw_value(row.cut_right(column), value.recorded, value.recorded_wrong);
        paint_text(row, std::to_string(value.index), palette().faint, Font::mono);
    }
}

void draw_calls_of(const replay::RankResult& rank, std::string_view when) {
    const std::string who = capitalised(std::string{when} + "rank " + std::to_string(rank.rank));
    if (rank.calls.empty()) {
        write(who, palette().text, Font::bold);
        const int64_t done = rank.calls_done + rank.messages_done;
        write(
            done == 0 ? "It has no call to make." : "It made " + quantity(done, "call") + ", and no result was wrong.",
            palette().dim);
    }
    for (const replay::CallResult& call : rank.calls) {
        write(who + ", " + call.call, palette().text, Font::bold);
        write(call.detail, palette().dim, Font::small);
        if (!call.values.empty()) draw_rows(call.values);
        if (call.values.empty() && call.outcome == replay::Outcome::clean)
            write("This call gives the rank no values.", palette().dim);
    }
}

// A fix may take away the very call that had wrong values, so what the rank got before it comes second.
void draw_values(const ReplayOutcome& outcome, size_t index, const Rect& area) {
    fill(area, palette().canvas);
    const Region region{"replayed values", area};
    const replay::Result& result = outcome.result;
    if (index < result.ranks.size()) {
        const replay::RankResult& rank = result.ranks[index];
        draw_calls_of(rank, outcome.before ? "fixed: " : "");
        if (const replay::RankResult* const before = as_recorded(outcome, rank))
            draw_calls_of(*before, "as recorded: ");
        if (has_values(rank)) return;
    }
    if (result.outcome != replay::Outcome::clean) write(result.job_output, palette().dim, Font::mono);
}

// The first with wrong values, else the first that failed. After a fix, one that has values and failed before it.
size_t most_telling_rank(const ReplayOutcome& outcome) {
    const std::vector<replay::RankResult>& ranks = outcome.result.ranks;
    const auto best = std::ranges::max_element(ranks, {}, [&](const replay::RankResult& rank) {
        const replay::RankResult* const before = as_recorded(outcome, rank);
        return std::tuple{!rank.calls.empty() && rank.calls.front().wrong > 0, rank.outcome, has_values(rank),
                          before != nullptr && has_values(*before) && before->outcome != replay::Outcome::clean,
                          before != nullptr ? before->outcome : replay::Outcome::clean};
    });
    return static_cast<size_t>(best - ranks.begin());
}

void draw_outcome(App& app, const ReplayOutcome& outcome, Rect area) {
    Document& document = *app.document();
    const replay::Result& result = outcome.result;
    if (!document.replayed_rank) document.replayed_rank = most_telling_rank(outcome);
    draw_values(outcome, *document.replayed_rank, area.cut_right(area.width() * 0.42F));

    Rect headline = area.cut_top(px(30)).inset(px(10), 0);
    headline.cut_top(px(4));
    const bool open_trace = !result.trace_path.empty() && button_right(headline, "Open its trace");
    if (outcome.before) {
        paint_next(headline, "As recorded", palette().dim);
        paint_outcome(headline, outcome.before->outcome, Font::bold);
        paint_next(headline, "Fixed", palette().dim);
    }
    paint_outcome(headline, result.outcome, Font::bold);
    if (!outcome.before) paint_text(headline, result.title, palette().dim);
    if (!headline.empty() && touch("what was replayed", headline).hovered) tooltip(capitalised(result.title));
    draw_ranks(document, outcome, area);
    if (open_trace) app.open_replay_trace();
}

}  // namespace

void draw_replay(App& app, Rect area) {
    Document& document = *app.document();
    Replayer& replayer = document.replayer;
    area.cut_top(px(3));
    const std::string* const no_fix = replayer.why_no_fix(document.session);
    const bool refused = no_fix != nullptr && !no_fix->empty();
    draw_controls(app, no_fix, area.cut_top(px(30)).inset(px(10), 0));
    Rect second_row = area.cut_top(px(32)).inset(px(10), 0);
    const Run& run = document.session.run();
    const Finding* const finding = run.finding_in_verdict(document.session.selection().finding);
    const bool can_debug = refused && finding != nullptr && debug_obstacle(run.verdict.trace, *finding).empty();
    if (can_debug && second_row.width() > px(800) && button_right(second_row, "Copy debug command"))
        copy_debug_command(app);
    draw_edits(app, second_row);
    fill(area.cut_top(px(1)), palette().border);

    if (const Task* task = replayer.task()) {
        document.replayed_rank.reset();
        Rect row = area.inset(std::max(px(10), (area.width() - px(420)) / 2), 0).middle(px(26));
        if (button_right(row, "Cancel", task->cancelled() ? Look::disabled : Look::plain)) replayer.cancel();
        paint_next(row, task->cancelled() ? "Ending the job…" : "Working…", palette().text, Font::body, 12);
        return progress_bar(row, task->fraction());
    }
    if (!replayer.error().empty()) {
        const Region region{"replay error", area};
        return write(capitalised(replayer.error()), palette().error);
    }
    if (!replayer.news().empty()) paint_text(area.cut_top(px(26)).inset(px(10), 0), replayer.news(), palette().text);
    if (replayer.outcome() != nullptr) return draw_outcome(app, *replayer.outcome(), area);
    if (refused) {
        const Region region{"no fix", area};
        write("Replay runs the calls again as they were recorded, without the program.", palette().dim);
        return write(capitalised(*no_fix), palette().text);
    }
    paint_notice(area, "Run the recorded calls again, without the program",
                 "Each rank's result is compared with the right one. Shift+click selects a range.");
}

}  // namespace lockstep::viewer
