#include "viewer/state/parts.hpp"

#include <algorithm>
#include <set>
#include <span>

#include "model/weight.hpp"
#include "viewer/state/posted.hpp"

namespace lockstep::viewer {
namespace {

// So many calls load in well under a second, and so many bytes leave room for the window within 400 MB.
constexpr int64_t most_calls_at_once = 4'000'000;
constexpr double most_bytes_at_once = 180e6;
constexpr int64_t most_calls_at_each_refresh = 500'000;
// A last page with fewer calls is shown together with the one before, so that a run's end has some history.
constexpr int64_t least_calls_in_a_part = 50'000;

double bytes_per_call(Trace sample) {
    constexpr double column_bytes = 80;  // in a Sheet, and while it is built
    double calls = 1;
    double bytes = 0;
    for (const Process& process : sample.processes) calls += process.calls.size();
    for (Comm& comm : sample.comms) {
        for (const Member& member : comm.members) bytes += member.calls.size() * column_bytes / comm.size();
        // The sample has the calls of a few ranks only, which must not bear the other members' weight.
        std::erase_if(comm.members, [](const Member& member) { return member.calls.empty(); });
    }
    return (bytes + static_cast<double>(memory_bytes(sample))) / calls;
}

bool fits_at_once(const CheckedRun& run, bool growing) {
    const int64_t calls = run.verdict()->trace.call_count();
    return calls <= (growing ? most_calls_at_each_refresh : most_calls_at_once) &&
           static_cast<double>(calls) * bytes_per_call(run.sample()) <= most_bytes_at_once;
}

// The pages that share a part with the one before. The checker stops at a fault until it has seen what follows, so a
// fault tends to start a page, and the calls that led to it are on the one before. Joins make no chains, which would
// have no bound.
std::set<size_t> pages_to_join(const CheckedRun& run) {
    constexpr size_t most_findings = 32;
    std::set<size_t> joined;
    const std::span findings{run.verdict()->analysis.findings};
    for (const Finding& finding : findings.first(std::min<size_t>(findings.size(), most_findings))) {
        if (!finding.call || finding.severity == Severity::note) continue;
        const size_t page = run.page_of(finding.call);
        if (page > 0 && !joined.contains(page - 1) && !joined.contains(page + 1)) joined.insert(page);
    }
    if (run.calls_on_last_page() < least_calls_in_a_part) joined.insert(run.page_count() - 1);
    return joined;
}

bool has_seq(const Comm& comm, int64_t seq) {
    return std::ranges::any_of(comm.members,
                               [&](const Member& member) { return member.calls.position_of_seq(seq).has_value(); });
}

}  // namespace

Parts::Parts(const CheckedRun& run, bool growing) : run_{run} {
    if (run.page_count() == 1 || fits_at_once(run, growing)) return;
    const std::set<size_t> joined = pages_to_join(run);
    for (size_t page = 1; page < run.page_count(); ++page) {
        if (!joined.contains(page)) first_pages_.push_back(page);
    }
}

size_t Parts::with_page(size_t page) const {
    return std::ranges::upper_bound(first_pages_, page) - first_pages_.begin() - 1;
}

size_t Parts::with_call(CallKey call) const { return count() == 1 ? 0 : with_page(run_.page_of(call)); }

std::optional<size_t> Parts::with_seq(int64_t seq, std::optional<int64_t> comm) const {
    const auto may_have_it = [&](const auto& listed) {
        return listed.first == comm.value_or(listed.first) && listed.second.first <= seq && seq < listed.second.end;
    };
    const auto has_it = [&](const Comm& each) {
        return each.number == comm.value_or(each.number) && has_seq(each, seq);
    };
    for (size_t page = 0; page < run_.page_count(); ++page) {
        const std::map<int64_t, NumberSet::Run> listed = run_.seqs_in(page);
        if (!listed.empty() && std::ranges::none_of(listed, may_have_it)) continue;
        if (std::ranges::any_of(run_.calls_of(page)->comms, has_it)) return with_page(page);
    }
    return std::nullopt;
}

size_t Parts::to_open() const {
    const auto& [trace, analysis] = *run_.verdict();
    if (analysis.findings.empty()) return last();
    const Finding& first = analysis.findings.front();
    const bool matters = first.severity == Severity::error || (first.severity == Severity::warning && !trace.running());
    if (const ShownMessage* const message = matters ? leading_message(first) : nullptr)
        return with_call({message->process, message->next_call});
    return matters && first.call ? with_call(key_of(trace, first.call)) : last();
}

std::shared_ptr<const Excerpt> Parts::load(size_t index) const {
    return run_.pages(first_pages_[index], index == last() ? run_.page_count() : first_pages_[index + 1]);
}

}  // namespace lockstep::viewer
