#include "analysis/checker/checked_run.hpp"

#include <algorithm>
#include <utility>

#include "analysis/inquiry.hpp"

namespace lockstep {
namespace {

// The same finding in terms of another excerpt.
Finding moved(Finding finding, const Excerpt& from, const Excerpt& to) {
    finding.call = same_call(finding.call, from.trace, to.trace);
    for (RankGroup& group : finding.groups) group.call = same_call(group.call, from.trace, to.trace);
    if (finding.comm == no_id) return finding;
    const Alignment& alignment = from.analysis.alignments[finding.comm];
    finding.comm = comm_numbered(to.trace, from.trace.comms[finding.comm].number);
    const uint32_t column = std::exchange(finding.column, no_id);
    if (column == no_id || finding.comm == no_id) return finding;
    for (const CallRef call : alignment.calls_at(from.trace, column)) {
        if (const CallRef there = same_call(call, from.trace, to.trace)) {
            finding.column = to.analysis.alignments[finding.comm].column_of(to.trace, there);
            break;
        }
    }
    return finding;
}

}  // namespace

CallKey key_of(const Trace& trace, CallRef call) {
    return call ? CallKey{call.process, trace.processes[call.process].number_of(call.index)} : CallKey{};
}

CallRef same_call(CallRef call, const Trace& from, const Trace& to) {
    if (!call || call.process >= to.processes.size()) return {};
    const CallIndex index = to.processes[call.process].index_of(key_of(from, call).number);
    return index == no_id ? CallRef{} : CallRef{call.process, index};
}

CommId comm_numbered(const Trace& trace, int64_t number) {
    const auto comm = std::ranges::lower_bound(trace.comms, number, {}, &Comm::number);
    return comm != trace.comms.end() && comm->number == number ? static_cast<CommId>(comm - trace.comms.begin())
                                                               : no_id;
}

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

CheckedRun CheckedRun::with_analysis(Analysis analysis) const {
    CheckedRun changed = *this;
    changed.verdict_ = std::make_shared<Excerpt>(Excerpt{verdict_->trace, std::move(analysis)});
    return changed;
}

Statistics CheckedRun::statistics() const {
    return compute_statistics(verdict_->trace, verdict_->analysis, checker_.state().totals);
}

Trace CheckedRun::sample() const {
    constexpr size_t processes = 4;
    constexpr int64_t stretches = 16;
    constexpr int64_t stretch_calls = 256;
    CallSet calls(source_.stored.size());
    for (size_t process = 0; process < calls.size(); process += (calls.size() + processes - 1) / processes) {
        const NumberSet& stored = source_.stored[process];
        for (int64_t stretch = 0; stretch < stretches && !stored.empty(); ++stretch) {
            const CallNumber first = stored.at(stored.size() * stretch / stretches);
            calls[process].add(first, first + stretch_calls);
        }
    }
    return source_.load(calls, {});
}

Page CheckedRun::full_page(size_t index) const {
    return index < shelf_.count ? shelf_.read(index) : new_pages_[index - shelf_.count];
}

size_t CheckedRun::page_of(CallKey call) const {
    size_t first = 0;
    for (size_t end = full_pages(); first < end;) {
        const size_t middle = first + (end - first) / 2;
        const CallSet judged = full_page(middle).judged;
        if (call.process < judged.size() && judged[call.process].contains(call.number)) {
            end = middle;
        } else {
            first = middle + 1;
        }
    }
    return first;
}

int64_t CheckedRun::calls_on_last_page() const {
    int64_t count = 0;
    for (const NumberSet& calls : calls_between(full_pages(), page_count())) count += calls.size();
    return count;
}

std::map<int64_t, NumberSet::Run> CheckedRun::seqs_in(size_t page) const {
    // The first page also has what was kept of those that the size cap dropped.
    if (page == 0 || page == full_pages()) return {};
    return full_page(page).seqs;
}

CallSet CheckedRun::calls_between(size_t first_page, size_t end_page) const {
    CallSet calls;
    if (end_page <= full_pages()) {
        calls = full_page(end_page - 1).judged;
    } else {
        for (const NumberSet& stored : source_.stored) calls.emplace_back(0, stored.end());
    }
    calls.resize(source_.stored.size());
    const CallSet earlier = first_page > 0 ? full_page(first_page - 1).judged : CallSet{};
    for (ProcessId process = 0; process < std::min(earlier.size(), calls.size()); ++process)
        calls[process] = calls[process] - earlier[process];
    return calls;
}

bool CheckedRun::verdict_is_whole() const {
    return page_count() == 1 && checker_.state().retired_comms.empty() &&
           std::ranges::all_of(verdict_->trace.processes, [](const Process& each) { return each.calls_left_out == 0; });
}

NumberSet CheckedRun::comms_of_verdict() const {
    NumberSet comms;
    for (const Comm& comm : verdict_->trace.comms) comms.add(comm.number);
    return comms;
}

std::shared_ptr<const Excerpt> CheckedRun::line_up(const CallSet& calls, const NumberSet& more_comms,
                                                   const MessageSet& messages) const {
    const auto excerpt = std::make_shared<Excerpt>(Excerpt{source_.load(calls, more_comms, messages)});
    CheckerState afresh;
    for (const Comm& comm : excerpt->trace.comms)
        afresh.comms[comm.number].lineup = {.walk = Walk{comm.members.size()}, .whole_columns = true};
    excerpt->analysis = Inquiry{excerpt->trace, afresh}.standings();
    for (const Finding& finding : verdict_->analysis.findings)
        excerpt->analysis.findings.push_back(moved(finding, *verdict_, *excerpt));
    return excerpt;
}

std::shared_ptr<const Trace> CheckedRun::calls_of(size_t page) const {
    if (verdict_is_whole()) return {verdict_, &verdict_->trace};
    return std::make_shared<Trace>(source_.load(calls_between(page, page + 1), {}));
}

std::shared_ptr<const Excerpt> CheckedRun::page(size_t index) const {
    return verdict_is_whole() ? verdict_ : line_up(calls_between(index, index + 1), {});
}

std::shared_ptr<const Excerpt> CheckedRun::pages(size_t first, size_t end) const {
    return verdict_is_whole() ? verdict_ : line_up(calls_between(first, end), comms_of_verdict());
}

std::shared_ptr<const Excerpt> CheckedRun::pages_with_verdict(size_t first, size_t end) const {
    if (verdict_is_whole()) return verdict_;
    CallSet calls = calls_between(first, end);
    for (ProcessId process = 0; process < calls.size(); ++process)
        calls[process] = calls[process] | verdict_->trace.processes[process].numbers;
    return line_up(calls, comms_of_verdict());
}

}  // namespace lockstep
