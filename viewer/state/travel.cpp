// How a Session moves between the parts of a long run, and keeps its place when the calls in memory change.
#include <algorithm>
#include <cmath>
#include <utility>

#include "viewer/state/loop_layout.hpp"
#include "viewer/state/session.hpp"

namespace lockstep::viewer {

void Session::travel(PartChoice destination, std::function<void()> on_arrival) {
    following = playing = false;
    awaited_request_ = source_.request_part(std::move(destination));
    on_arrival_ = std::move(on_arrival);
}

void Session::travel_to(CallRef call_in_verdict, std::function<void()> on_arrival) {
    const CallKey key = key_of(run().verdict.trace, call_in_verdict);
    travel([key](const Parts& parts) { return parts.with_call(key); }, std::move(on_arrival));
}

void Session::tell_source_where_to_stay() {
    if (following || (sheet().columns.empty() && run().part.is_last())) return source_.stay_on(&Parts::last);
    if (sheet().columns.empty()) return source_.stay_on([index = run().part.index](const Parts&) { return index; });
    const CallRef call = selection_.call ? selection_.call : sheet().columns[leftmost_column()].call;
    source_.stay_on([key = key_of(run().trace, call)](const Parts& parts) { return parts.with_call(key); });
}

uint32_t Session::leftmost_column() const {
    const uint32_t last = std::max(loops_->size(), 1U) - 1;
    return loops_->column_at(std::min(static_cast<uint32_t>(aligned.axis.first()), last));
}

// Calls, communicators and columns are indexed within what is in memory, so their indexes change with it.
void Session::carry_place_over(const Snapshot& before) {
    const auto moved = [&](CallRef call) { return same_call(call, before.run->trace, run().trace); };
    const auto moved_column = [&](uint32_t column) {
        const CallRef call =
            column < before.sheet->columns.size() ? moved(before.sheet->columns[column].call) : CallRef{};
        return call ? sheet().rows[call.process].column_from(call.index) : no_id;
    };
    if (selection_.process >= run().verdict.trace.processes.size()) selection_.place.reset();
    if (selection_.process >= run().trace.processes.size() || (selection_.call && !moved(selection_.call))) {
        selection_ = {.finding = selection_.finding};
    }
    selection_.call = moved(selection_.call);
    selection_.anchor_column = moved_column(selection_.anchor_column);
    carry_finding_over(*before.run);

    const uint32_t leftmost = moved_column(leftmost_column());
    loops_->lay_out(sheet().landmarks, moved_column);
    if (before.sheet->columns.empty()) return;
    if (leftmost != no_id) {
        aligned.axis.shift(loops_->position_of(leftmost) - std::floor(aligned.axis.first()));
    } else {
        aligned.reveal = Reveal::jump;
    }
}

// Findings are numbered afresh whenever a running job is checked.
void Session::carry_finding_over(const Run& before) {
    const Finding* old = before.finding_in_verdict(std::exchange(selection_.finding, 0));
    if (old == nullptr) return;
    const auto comm_of = [](const Run& owner, const Finding& finding) {
        return finding.comm == no_id ? -1 : owner.verdict.trace.comms[finding.comm].number;
    };
    for (const Finding& finding : run().verdict.analysis.findings) {
        if (finding.kind != old->kind || comm_of(run(), finding) != comm_of(before, *old) || finding.seq != old->seq)
            continue;
        if (selection_.finding == 0 || finding.id == old->id) selection_.finding = finding.id;
    }
}

void Session::select_column(ProcessId process, size_t column) {
    if (lanes_.all.empty()) return;
    const bool shown = process < lanes_.lane_of.size() && lanes_.lane_of[process] != no_id;
    select_cell(shown ? process : lanes_.all.front().process, static_cast<uint32_t>(column));
}

void Session::go_to_part(size_t index, bool at_its_end) {
    if (index == run().part.index && !travelling()) return;
    travel([index](const Parts&) { return index; },
           [this, at_its_end, process = selection_.process] {
               const std::vector<Column>& columns = sheet().columns;
               const auto first = std::ranges::partition_point(
                   columns, [&](const Column& column) { return run().enter_ns(column.call) < run().first_ns; });
               select_column(process, at_its_end ? columns.size() - 1 : first - columns.begin());
           });
}

void Session::step_part(int direction) {
    const Part part = run().part;
    if (direction < 0 ? part.index > 0 : !part.is_last()) go_to_part(part.index + direction, direction < 0);
}

void Session::go_to_start() {
    following = false;
    if (run().part.index > 0 || travelling()) {
        return travel([](const Parts&) { return 0; },
                      [this, process = selection_.process] {
                          select_column(process, 0);
                          seek(run().earliest_ns);
                      });
    }
    axis().pan(-1e18);
    seek(run().earliest_ns);
}

void Session::go_to_end() {
    const auto follow = [this] {
        following = run().running;
        seek(run().last_ns);
    };
    if (!run().part.is_last() || travelling()) {
        return travel(&Parts::last, [this, follow, process = selection_.process] {
            select_column(process, sheet().columns.size() - 1);
            follow();
        });
    }
    axis().pan(1e18);
    follow();
}

// False if it is not in this part.
bool Session::select_seq(int64_t seq, std::optional<int64_t> comm_number) {
    // A rank that skipped or added a call numbers the later ones differently, so a rank without marks is preferred.
    const auto find_on = [&](const Comm& comm) {
        CallRef found;
        for (const Member& member : comm.members) {
            const std::optional<uint32_t> position = member.calls.position_of_seq(seq);
            if (!position || !sheet().rows[member.process].shown) continue;
            const CallRef call{member.process, member.calls.calls()[*position]};
            if (run().marks[member.process].empty()) return call;
            if (!found) found = call;
        }
        return found;
    };
    for (const Comm& comm : run().trace.comms) {
        const CallRef call = comm.number == comm_number.value_or(comm.number) ? find_on(comm) : CallRef{};
        if (!call) continue;
        select_call(call, Reveal::jump);
        return true;
    }
    return false;
}

bool Session::go_to_seq(int64_t seq) {
    const Trace& trace = run().trace;
    const bool any_comm = only_comm() == no_id;
    const CommId id = any_comm && selection_.call ? trace.context(selection_.call).comm : only_comm();
    const std::optional<int64_t> preferred = id == no_id ? std::nullopt : std::optional{trace.comms[id].number};
    const auto select_here = [this, seq, preferred, any_comm] {
        return select_seq(seq, preferred) || (any_comm && select_seq(seq, std::nullopt));
    };
    if (run().part.is_whole()) return select_here();
    if (select_seq(seq, preferred)) return true;
    const auto search = [seq, preferred, any_comm, here = run().part.index](const Parts& parts) {
        std::optional<size_t> found = parts.with_seq(seq, preferred);
        if (!found && preferred && any_comm) found = parts.with_seq(seq, std::nullopt);
        return found.value_or(here);
    };
    travel(search, [this, select_here] {
        if (!select_here()) news = no_such_seq;
    });
    return true;
}

}  // namespace lockstep::viewer
