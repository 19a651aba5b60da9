#include "viewer/state/parts.hpp"

#include <algorithm>

#include "model/weight.hpp"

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

bool has_seq(const Comm& comm, int64_t seq) {
    return std::ranges::any_of(comm.members,
                               [&](const Member& member) { return member.calls.position_of_seq(seq).has_value(); });
}

}  // namespace

Parts::Parts(const CheckedRun& run, bool growing) : run_{run} {
    if (run.page_count() == 1 || fits_at_once(run, growing)) return;
    count_ = run.page_count() - (run.calls_on_last_page() < least_calls_in_a_part ? 1 : 0);
}

size_t Parts::with_call(CallKey call) const { return count_ == 1 ? 0 : std::min(run_.page_of(call), last()); }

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
        if (std::ranges::any_of(run_.calls_of(page)->comms, has_it)) return std::min(page, last());
    }
    return std::nullopt;
}

size_t Parts::to_open() const {
    const auto& [trace, analysis] = *run_.verdict();
    if (analysis.findings.empty()) return last();
    const Finding& first = analysis.findings.front();
    const bool matters = first.severity == Severity::error || (first.severity == Severity::warning && !trace.running());
    return matters && first.call ? with_call(key_of(trace, first.call)) : last();
}

std::shared_ptr<const Excerpt> Parts::load(size_t index) const {
    return run_.pages(index, index == last() ? run_.page_count() : index + 1);
}

}  // namespace lockstep::viewer
