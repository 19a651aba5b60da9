#include <utility>

#include "analysis/delays.hpp"
#include "model/text.hpp"
#include "viewer/panels/panels.hpp"
#include "viewer/state/cause.hpp"

namespace lockstep::viewer {
namespace {

constexpr float column_width = 68;

void draw_heading(Rect& area, std::initializer_list<std::string_view> names) {
    Rect row = area.cut_top(px(22));
    fill(Rect{row}.cut_bottom(px(1)), palette().border);
    row.cut_right(ImGui::GetStyle().ScrollbarSize);
    paint_columns(row.inset(px(10), 0), names, px(column_width), palette().faint, Font::small);
}

// Draws only the rows in view.
void draw_rows(const Rect& area, size_t count, const std::function<void(size_t, ListRow&)>& draw_row) {
    const Region region{"rows", area, ImGuiWindowFlags_AlwaysVerticalScrollbar};
    ImGuiListClipper clipper;
    clipper.Begin(static_cast<int>(count), px(19) + ImGui::GetStyle().ItemSpacing.y);
    while (clipper.Step()) {
        for (int index = clipper.DisplayStart; index < clipper.DisplayEnd; ++index) {
            ListRow row = list_row(index, px(19), false);
            draw_row(index, row);
        }
    }
}

// A thin bar under a row: its whole time, with the waiting in front.
void paint_share(Rect row, int64_t total_ns, int64_t waiting_ns, int64_t largest_ns) {
    row.bottom += px(2);
    Rect bar = row.cut_bottom(px(2));
    const float pixels_per_ns = bar.width() / static_cast<float>(std::max<int64_t>(1, largest_ns));
    fill(bar.cut_left(static_cast<float>(waiting_ns) * pixels_per_ns), faded(palette().waiting, 0.8F));
    fill(bar.cut_left(static_cast<float>(total_ns - waiting_ns) * pixels_per_ns), faded(palette().transfer, 0.8F));
}

// Of a path that is too long, the user's line must show: "…pre_forward at train.py:12".
std::string fitted(const std::string& path, float width) {
    constexpr std::string_view link = ", called from ";
    const size_t entries_end = path.find(link);
    if (entries_end == std::string::npos || text_width(path, Font::small) <= width) return path;
    const std::string rest = path.substr(entries_end + link.size());
    const std::string line = " at " + rest.substr(0, std::min(rest.find(" in "), rest.find(", from ")));
    return keep_tail(path.substr(0, entries_end), width - text_width(line, Font::small), Font::small) + line;
}

void draw_times(Session& session, const Timing& timing, Rect area, std::string_view name,
                std::vector<TimeRow> Statistics::*table) {
    const std::vector<TimeRow>& rows = timing.whole_run.*table;
    const std::vector<TimeRow>& shown_rows = timing.statistics.*table;
    draw_heading(area, {name, "calls", "data", "time", "waiting"});
    draw_rows(area, rows.size(), [&](size_t index, ListRow& row) {
        const TimeRow& times = rows[index];
        paint_share(row.rect, times.total_ns, times.waiting_ns, rows.front().total_ns);
        paint_columns(row.rect,
                      {fitted(times.name, row.rect.width() - px(4 * column_width + 8)), grouped(times.calls),
                       bytes_text(times.bytes), duration_text(times.total_ns), duration_text(times.waiting_ns)},
                      px(column_width), palette().text, Font::small);
        if (!row.hovered && !row.clicked) return;
        const auto shown = std::ranges::find(shown_rows, times.name, &TimeRow::name);
        const std::string_view hint = shown == shown_rows.end()               ? "None of these calls is shown."
                                      : shown->longest_ns == times.longest_ns ? "Click to select it."
                                                                              : "Click for the longest that is shown.";
        tooltip(times.name + "\nThe longest took " + duration_text(times.longest_ns) + ". " + std::string{hint});
        if (row.clicked && shown != shown_rows.end()) session.select_call(shown->longest, Reveal::jump);
    });
}

std::string loss_of(const Run& run, const RankTime& times) {
    return times.loss ? " " + loss_text(run.verdict.trace, *times.loss) : "";
}

void draw_ranks(Session& session, const Timing& timing, Rect area) {
    const bool any_blocked = std::ranges::any_of(timing.whole_run.ranks, &RankTime::blocked_ns);
    any_blocked ? draw_heading(area, {"rank", "came last", "held up", "time", "waiting", "blocked"})
                : draw_heading(area, {"rank", "came last", "held up", "time", "waiting"});
    draw_rows(area, timing.by_delay_caused.size(), [&](size_t index, ListRow& row) {
        const ProcessId process = timing.by_delay_caused[index];
        const RankTime& times = timing.whole_run.ranks[process];
        paint_share(row.rect, times.total_ns, times.waiting_ns, timing.whole_run.span_ns);
        if (any_blocked) {
            paint_text(row.rect.cut_right(px(column_width)), duration_text(times.blocked_ns), palette().text,
                       Font::small, Align::right);
        }
        paint_columns(row.rect,
                      {processes_text(session.run().trace, {&process, 1}), grouped(times.last_arrivals),
                       duration_text(times.caused_ns), duration_text(times.total_ns), duration_text(times.waiting_ns)},
                      px(column_width), palette().text, Font::small);
        if (row.hovered) {
            tooltip("It held the others up for " + duration_text(times.caused_ns) + " in all." +
                    (any_blocked ? "\nIt was blocked in messages for " + duration_text(times.blocked_ns) + "." : "") +
                    loss_of(session.run(), times));
        }
        if (row.clicked) session.select_standing(process);
    });
}

int64_t time_in_open_waits(const Run& run) {
    int64_t total_ns = 0;
    for (ProcessId id = 0; run.message_count > 0 && run.cause->halted && id < run.trace.processes.size(); ++id) {
        const Standing& standing = run.standing(id);
        if (standing.blocked && !(standing.call && !run.verdict.trace.exit_ns(standing.call)))
            total_ns += standing.for_ns;
    }
    return total_ns;
}

// no_id unless one stands out. Among very many ranks, the heat map has no row for it alone.
ProcessId slowest_of(const Timing& timing) {
    if (timing.by_delay_caused.size() < 2) return no_id;
    const RankTime& first = timing.whole_run.ranks[timing.by_delay_caused[0]];
    const RankTime& second = timing.whole_run.ranks[timing.by_delay_caused[1]];
    const bool stands_out = first.caused_ns > std::max(2 * second.caused_ns, timing.whole_run.span_ns / 20);
    return first.loss || stands_out ? timing.by_delay_caused[0] : no_id;
}

// What the tables of collectives do not tell: the time in messages, and where the slowest rank lost its time.
void draw_summary(const Run& run, const Timing& timing, Rect& table) {
    const std::vector<RankTime>& ranks = timing.whole_run.ranks;
    const auto name_of = [&](ProcessId process) { return processes_text(run.trace, {&process, 1}); };
    int64_t blocked_ns = 0;
    for (const RankTime& rank : ranks) blocked_ns += rank.blocked_ns;
    std::vector<std::string> sentences;
    if (timing.whole_run.device_times == DeviceTimes::none) {
        sentences.emplace_back("The trace has no GPU times, so calls that ran on a GPU count no time in the tables.");
    } else if (!ranks.empty() && !(run.trace.processes[0].times_known && run.trace.processes[0].exits_known)) {
        sentences.emplace_back("The source does not say how long calls took, so they count no time in the tables.");
    }
    if (blocked_ns > 0) {
        const auto most = std::ranges::max_element(ranks, {}, &RankTime::blocked_ns);
        sentences.push_back("Blocked in messages: " + duration_text(blocked_ns) + " in all, and most on " +
                            name_of(most - ranks.begin()) + " (" + duration_text(most->blocked_ns) + ").");
    }
    if (const int64_t open_ns = time_in_open_waits(run); open_ns > 0) {
        sentences.push_back("Waits for messages that " + std::string{run.running ? "have not" : "never"} +
                            " ended took " + duration_text(open_ns) + " more, which only the heat map has.");
    }
    if (const ProcessId slowest = slowest_of(timing); slowest != no_id) {
        sentences.push_back(capitalised(name_of(slowest)) + " held the others up for " +
                            duration_text(ranks[slowest].caused_ns) + "." + loss_of(run, ranks[slowest]));
    }
    if (sentences.empty()) return;
    float height = px(16);
    for (const std::string& sentence : sentences) {
        const float lines = std::ceil(text_width(sentence, Font::small) / std::max(px(40), table.width() - px(60)));
        height += lines * face(Font::small).size + ImGui::GetStyle().ItemSpacing.y;
    }
    Rect area = table.cut_bottom(std::min(height, table.height() / 2));
    fill(area.cut_top(px(1)), palette().border);
    const Region region{"summary", area};
    for (const std::string& sentence : sentences) write(sentence, palette().text, Font::small);
}

struct Branch {
    CommId comm;
    int depth;
    bool has_children;
};

std::vector<Branch> open_branches(const Trace& trace, const std::set<int64_t>& closed) {
    const auto count = static_cast<CommId>(trace.comms.size());
    // Lists of siblings, with the roots as the children of one past the last.
    std::vector<CommId> first_child(count + 1, no_id);
    std::vector<CommId> next_sibling(count, no_id);
    for (CommId comm = count; comm-- > 0;) {
        next_sibling[comm] = std::exchange(first_child[std::min(trace.comms[comm].parent, count)], comm);
    }
    std::vector<Branch> branches;
    std::vector<std::pair<CommId, int>> pending{{first_child[count], 0}};
    while (!pending.empty()) {
        const auto [comm, depth] = pending.back();
        pending.pop_back();
        if (comm == no_id) continue;
        branches.push_back({comm, depth, first_child[comm] != no_id});
        pending.emplace_back(next_sibling[comm], depth);
        if (!closed.contains(trace.comms[comm].number)) pending.emplace_back(first_child[comm], depth + 1);
    }
    return branches;
}

std::string comm_tooltip(const Trace& trace, const Comm& comm) {
    std::vector<int32_t> ranks;
    for (const Member& member : comm.members) {
        if (member.world_rank != unknown_rank) ranks.push_back(member.world_rank);
    }
    std::ranges::sort(ranks);
    return comm.title() + "\n" + capitalised(ranks_text(ranks)) +
           (comm.site != no_id ? "\nMade at " + trace.sites[comm.site].description() : "") +
           "\nClick to show only its calls.";
}

void draw_communicators(Document& document, const Timing& timing, Rect area) {
    Session& session = document.session;
    const Trace& trace = session.run().trace;
    const std::vector<Branch> branches = open_branches(trace, document.closed_comms);
    draw_heading(area, {"communicator", "ranks", "collectives"});
    draw_rows(area, branches.size(), [&](size_t index, ListRow& row) {
        const Branch& branch = branches[index];
        const Comm& comm = trace.comms[branch.comm];
        const bool closed = document.closed_comms.contains(comm.number);
        row.rect.cut_left(px(14) * static_cast<float>(std::min(branch.depth, 8)));
        const Rect handle = row.rect.cut_left(px(16));
        if (branch.has_children) paint_icon(handle.centre(), closed ? Icon::closed : Icon::open, palette().dim, 9);
        const Colour ink = branch.comm == session.only_comm() ? palette().accent : palette().text;
        paint_columns(row.rect, {"", grouped(comm.size()), grouped(timing.collectives[branch.comm])}, px(column_width),
                      ink, Font::small);
        row.rect.cut_right(2 * px(column_width));
        const std::string name = short_comm_name(trace, branch.comm);
        paint_next(row.rect, name, ink, Font::small);
        if (name != comm.title()) paint_text(row.rect, comm.title(), palette().faint, Font::small);
        if (row.hovered) tooltip(comm_tooltip(trace, comm));
        if (!row.clicked) return;
        if (!branch.has_children || ImGui::GetMousePos().x > handle.right) {
            session.set_only_comm(branch.comm);
            session.view = View::aligned;
        } else if (!document.closed_comms.insert(comm.number).second) {
            document.closed_comms.erase(comm.number);
        }
    });
}

}  // namespace

void draw_statistics(App& app, Rect area) {
    Document& document = *app.document();
    Session& session = document.session;
    const Timing* timing = session.timing();
    if (timing == nullptr) return paint_notice(area, "Measuring time…", "");
    if (session.run().call_count + session.run().message_count == 0)
        return paint_notice(area, "No calls to measure", "");

    Rect table = area.cut_left(std::min(px(760), area.width() * 0.54F));
    fill(area.cut_left(px(1)), palette().border);
    Rect pages = table.cut_top(px(34)).inset(px(8), 0);
    constexpr std::string_view names[] = {"Operations", "Sites", "Ranks", "Communicators"};
    // The pages before that one list collectives.
    const StatisticsPage first_page = session.run().call_count > 0 ? StatisticsPage::operation : StatisticsPage::rank;
    document.statistics_page = std::max(document.statistics_page, first_page);
    for (auto index = static_cast<size_t>(first_page); index < std::size(names); ++index) {
        const auto page = static_cast<StatisticsPage>(index);
        if (button_left(pages, names[index], page == document.statistics_page ? Look::chosen : Look::quiet)) {
            document.statistics_page = page;
        }
    }
    if (!session.run().part.is_whole()) paint_text(pages, "whole run", palette().dim, Font::small, Align::right);
    draw_summary(session.run(), *timing, table);
    switch (document.statistics_page) {
        case StatisticsPage::operation: draw_times(session, *timing, table, "operation", &Statistics::by_op); break;
        case StatisticsPage::site: draw_times(session, *timing, table, "site", &Statistics::by_site); break;
        case StatisticsPage::rank: draw_ranks(session, *timing, table); break;
        case StatisticsPage::communicator: draw_communicators(document, *timing, table); break;
    }
    draw_heat_map(session, *session.heat_map(), area);
}

}  // namespace lockstep::viewer
