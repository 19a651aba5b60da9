#include "analysis/checker/checked_run.hpp"

#include <algorithm>
#include <ranges>

#include "analysis/inquiry.hpp"

namespace lockstep {
namespace {

// The same finding in terms of another excerpt.
Finding moved(Finding finding, const Trace& from, const Excerpt& to) {
    const auto move = [&](CallRef& call) {
        if (call)
            call.index = to.trace.processes[call.process].index_of(from.processes[call.process].number_of(call.index));
        if (!call) call = {};
    };
    move(finding.call);
    for (RankGroup& group : finding.groups) move(group.call);
    if (finding.comm != no_id) {
        const int64_t number = from.comms[finding.comm].number;
        const auto comm = std::ranges::lower_bound(to.trace.comms, number, {}, &Comm::number);
        const bool there = comm != to.trace.comms.end() && comm->number == number;
        finding.comm = there ? static_cast<CommId>(comm - to.trace.comms.begin()) : no_id;
    }
    const bool has_column = finding.column != no_id && finding.call && finding.comm != no_id;
    finding.column = has_column ? to.analysis.alignments[finding.comm].column_of(to.trace, finding.call) : no_id;
    return finding;
}

}  // namespace

CheckedRun::CheckedRun(Trace whole) {
    Analysis analysis = analyse(whole);
    verdict_ = std::make_shared<Excerpt>(Excerpt{std::move(whole), std::move(analysis)});
}

CheckedRun::CheckedRun(Checker checker, CallSource source, PageShelf shelf)
    : checker_{std::move(checker)}, source_{std::move(source)}, shelf_{std::move(shelf)} {
    while (checker_.take_round(source_)) {
        if (std::optional<Page> page = checker_.take_full_page()) new_pages_.push_back(std::move(*page));
    }
    verdict_ = std::make_shared<Excerpt>(checker_.judge(source_));
}

Statistics CheckedRun::statistics() const {
    return compute_statistics(verdict_->trace, verdict_->analysis, checker_.state().totals);
}

Page CheckedRun::full_page(size_t index) const {
    return index < shelf_.count ? shelf_.read(index) : new_pages_[index - shelf_.count];
}

size_t CheckedRun::page_of(CallRef call) const {
    const CallNumber number = verdict_->trace.processes[call.process].number_of(call.index);
    return *std::ranges::partition_point(std::views::iota(size_t{0}, page_count()), [&](size_t index) {
        if (index == full_pages()) return false;
        const Selection judged = full_page(index).judged;
        return call.process >= judged.size() || !judged[call.process].contains(number);
    });
}

std::map<int64_t, NumberSet::Run> CheckedRun::seqs_in(size_t page) const {
    // The first page also has what was kept of those that the size cap dropped.
    if (page == 0 || page == full_pages()) return {};
    return full_page(page).seqs;
}

Selection CheckedRun::calls_between(size_t first_page, size_t end_page) const {
    Selection calls;
    if (end_page <= full_pages()) {
        calls = full_page(end_page - 1).judged;
    } else {
        for (const NumberSet& stored : source_.stored) calls.emplace_back(0, stored.end());
    }
    calls.resize(source_.stored.size());
    const Selection earlier = first_page > 0 ? full_page(first_page - 1).judged : Selection{};
    for (ProcessId process = 0; process < std::min(earlier.size(), calls.size()); ++process)
        calls[process] = calls[process] - earlier[process];
    return calls;
}

bool CheckedRun::verdict_is_whole() const {
    return page_count() == 1 && checker_.state().retired_comms.empty() &&
           std::ranges::all_of(verdict_->trace.processes, [](const Process& each) { return each.calls_left_out == 0; });
}

std::shared_ptr<const Excerpt> CheckedRun::line_up(const Selection& calls, const NumberSet& more_comms) const {
    const auto excerpt = std::make_shared<Excerpt>(Excerpt{source_.load(calls, more_comms)});
    CheckerState afresh;
    for (const Comm& comm : excerpt->trace.comms)
        afresh.comms[comm.number].lineup = {.walk = Walk{comm.members.size()}, .whole_columns = true};
    excerpt->analysis = Inquiry{excerpt->trace, afresh}.standings();
    for (const Finding& finding : verdict_->analysis.findings)
        excerpt->analysis.findings.push_back(moved(finding, verdict_->trace, *excerpt));
    return excerpt;
}

std::shared_ptr<const Trace> CheckedRun::calls_of(size_t page) const {
    if (verdict_is_whole()) return {verdict_, &verdict_->trace};
    return std::make_shared<Trace>(source_.load(calls_between(page, page + 1), {}));
}

std::shared_ptr<const Excerpt> CheckedRun::page(size_t index) const {
    return verdict_is_whole() ? verdict_ : line_up(calls_between(index, index + 1), {});
}

std::shared_ptr<const Excerpt> CheckedRun::pages_with_verdict(size_t first, size_t end) const {
    if (verdict_is_whole()) return verdict_;
    Selection calls = calls_between(first, end);
    for (ProcessId process = 0; process < calls.size(); ++process)
        calls[process] = calls[process] | verdict_->trace.processes[process].numbers;
    NumberSet comms;
    for (const Comm& comm : verdict_->trace.comms) comms.add(comm.number);
    return line_up(calls, comms);
}

}  // namespace lockstep
