#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "analysis/checker/checker.hpp"
#include "model/messages.hpp"

namespace lockstep {

[[nodiscard]] CallKey key_of(const Trace& trace, CallRef call);
// The same call in another excerpt of the run; false if it is not there.
[[nodiscard]] CallRef same_call(CallRef call, const Trace& from, const Trace& to);
// no_id if no communicator in the excerpt has this Comm::number.
[[nodiscard]] CommId comm_numbered(const Trace& trace, int64_t number);

// The pages that a checker filled earlier, oldest first.
struct PageShelf {
    size_t count = 0;
    std::function<Page(size_t index)> read;
};

// A run with its verdict. Its calls are read a page at a time, so that no tool needs memory for all of them.
class CheckedRun {
public:
    // For a run that is in memory already.
    explicit CheckedRun(Trace whole);
    // Lets the checker catch up first.
    CheckedRun(Checker checker, CallSource source, PageShelf shelf);

    // Every finding with the calls around it, and the latest calls.
    [[nodiscard]] const std::shared_ptr<const Excerpt>& verdict() const { return verdict_; }
    // The same run, with a verdict that has this in place of its own analysis.
    [[nodiscard]] CheckedRun with_analysis(Analysis analysis) const;
    // Of every call that was checked, also those that the size cap has dropped since.
    [[nodiscard]] Statistics statistics() const;
    // The sums of the calls that the verdict does not hold.
    [[nodiscard]] const Totals& totals() const { return checker_.state().totals; }
    // A few thousand calls from all over a run of several pages, which tell how much memory its calls take.
    [[nodiscard]] Trace sample() const;

    // At least one.
    [[nodiscard]] size_t page_count() const { return full_pages() + 1; }
    // The page of a call in the verdict.
    [[nodiscard]] size_t page_of(CallRef call) const { return page_of(key_of(verdict_->trace, call)); }
    [[nodiscard]] size_t page_of(CallKey call) const;
    [[nodiscard]] int64_t calls_on_last_page() const;
    // Empty where the page may have calls of any communicator and number.
    [[nodiscard]] std::map<int64_t, NumberSet::Run> seqs_in(size_t page) const;
    [[nodiscard]] std::shared_ptr<const Trace> calls_of(size_t page) const;
    // One page, lined up. Findings on other pages have no calls.
    [[nodiscard]] std::shared_ptr<const Excerpt> page(size_t index) const;
    // The same for adjacent pages, with all the verdict's communicators.
    [[nodiscard]] std::shared_ptr<const Excerpt> pages(size_t first, size_t end) const;
    // These pages and the verdict's calls, lined up.
    [[nodiscard]] std::shared_ptr<const Excerpt> pages_with_verdict(size_t first, size_t end) const;
    [[nodiscard]] std::shared_ptr<const Excerpt> whole() const { return pages_with_verdict(0, page_count()); }

    // Every call and message of one process that the trace holds, and none of the others'.
    [[nodiscard]] Trace all_of(ProcessId process) const;

    // Those that the trace holds.
    [[nodiscard]] int64_t message_count() const;
    // The same excerpt, with the latest of the messages that lie among its calls, at most about so many, and their
    // pairs.
    [[nodiscard]] std::shared_ptr<const Excerpt> with_messages(const std::shared_ptr<const Excerpt>& excerpt,
                                                               int64_t most) const;
    // Visits every message once, some at a time and with its partner. The traces have no calls.
    using MessageVisitor = std::function<void(const Trace&, const MessagePairs&, std::span<const MessageRef>)>;
    void walk_messages(const MessageVisitor& visit) const;

private:
    [[nodiscard]] size_t full_pages() const { return shelf_.count + new_pages_.size(); }
    [[nodiscard]] Page full_page(size_t index) const;
    [[nodiscard]] CallSet calls_between(size_t first_page, size_t end_page) const;
    [[nodiscard]] bool verdict_is_whole() const;
    [[nodiscard]] NumberSet comms_of_verdict() const;
    [[nodiscard]] std::shared_ptr<const Excerpt> line_up(const CallSet& calls, const NumberSet& more_comms,
                                                         const MessageSet& messages = {}) const;

    Checker checker_;
    CallSource source_;
    PageShelf shelf_;
    std::vector<Page> new_pages_;
    std::shared_ptr<const Excerpt> verdict_;
};

}  // namespace lockstep
