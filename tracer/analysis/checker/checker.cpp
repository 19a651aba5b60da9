#include "analysis/checker/checker.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "analysis/call_times.hpp"
#include "analysis/checker/settling.hpp"
#include "analysis/inquiry.hpp"
#include "analysis/messages/settling.hpp"

namespace lockstep {
namespace {

int64_t sum_of(const std::vector<int64_t>& counts) { return std::reduce(counts.begin(), counts.end()); }

int64_t size_of(const CallSet& calls) {
    return std::transform_reduce(calls.begin(), calls.end(), int64_t{0}, std::plus{}, std::mem_fn(&NumberSet::size));
}

// Up to the last call that is read, the process was running and in no wait.
void hide_later_facts(Process& process) {
    process.ending = {};
    process.waits.clear();
    process.snapshot.reset();
    std::erase_if(process.gaps, [](const Gap& gap) { return gap.kind == GapKind::cut_short; });
}

}  // namespace

CallNumber Checker::read(ProcessId process) const { return process < state_.read.size() ? state_.read[process] : 0; }

std::vector<int64_t> Checker::unread_calls(const CallSource& source) const {
    std::vector<int64_t> counts;
    counts.reserve(source.stored.size());
    for (const NumberSet& stored : source.stored)
        counts.push_back(stored.size() - stored.count_below(read(counts.size())));
    return counts;
}

// Tops every process up to the same number of unjudged calls, so that one whose calls wait for its peers' is not read
// further ahead. A round is larger than what is kept, since it goes through that again.
std::vector<int64_t> Checker::shares_of(std::vector<int64_t> unread, int64_t round_calls) const {
    const int64_t budget = std::max(round_calls, 2 * size_of(state_.kept));
    if (sum_of(unread) <= budget) return unread;
    std::vector<int64_t> shares(unread.size());
    const int64_t readers = std::ssize(unread) - std::ranges::count(unread, 0);
    for (int64_t level = budget / readers + 1; sum_of(shares) < (budget + 3) / 4; level *= 2) {
        for (ProcessId process = 0; process < unread.size(); ++process) {
            const int64_t waiting = process < state_.unjudged.size() ? state_.unjudged[process].size() : 0;
            shares[process] = std::clamp<int64_t>(level - waiting, 0, unread[process]);
        }
    }
    return shares;
}

CallSet Checker::kept_and_next(const CallSource& source, const std::vector<int64_t>& next_calls) const {
    CallSet selected = state_.kept;
    selected.resize(source.stored.size());
    for (ProcessId process = 0; process < selected.size(); ++process) {
        if (next_calls[process] == 0) continue;
        const NumberSet& stored = source.stored[process];
        selected[process].add(read(process),
                              stored.at(stored.count_below(read(process)) + next_calls[process] - 1) + 1);
    }
    return selected;
}

Trace Checker::load(const CallSource& source, const CallSet& selected, const std::vector<MessageNumber>& message_ends,
                    bool every_comm, int64_t most_bytes) const {
    const NumberSet all{0, std::numeric_limits<int64_t>::max()};
    Trace trace = source.load_within(selected, every_comm ? all - state_.retired_comms : NumberSet{},
                                     state_.messages.kept_and_next(message_ends), most_bytes);
    if (!state_.fits(trace)) throw MisfitState{};
    for (ProcessId process = 0; process < selected.size(); ++process) {
        if (std::max(selected[process].end(), read(process)) < source.stored[process].end())
            hide_later_facts(trace.processes[process]);
    }
    return trace;
}

double Checker::fraction_read(const CallSource& source) const {
    return 1 - static_cast<double>(sum_of(unread_calls(source))) / static_cast<double>(size_of(source.stored) + 1);
}

bool Checker::has_round(const CallSource& source, int64_t least_calls) const {
    if (source.imported || waits_for_laggard_) return false;
    if (sum_of(unread_calls(source)) >= std::min(least_calls, state_.calls_that_fit)) return true;
    const MessageShare share = next_share(state_.messages, source.messages, {}, least_calls);
    return share.count >= least_calls || share.meets_gap;
}

// A process's calls and messages are read side by side, since a cycle may lead through both.
MessageShare Checker::share_of_messages(const CallSource& source, std::vector<int64_t>& call_shares) const {
    std::vector<CallNumber> call_ends;
    for (ProcessId process = 0; process < call_shares.size() && !source.messages.logs.empty(); ++process) {
        const NumberSet& stored = source.stored[process];
        const int64_t end = stored.count_below(read(process)) + call_shares[process];
        call_ends.push_back(end < stored.size() ? stored.at(end) : std::numeric_limits<int64_t>::max());
    }
    MessageShare share = next_share(state_.messages, source.messages, call_ends, threshold::round_messages);
    for (ProcessId process = 0; process < share.call_limits.size(); ++process) {
        const NumberSet& stored = source.stored[process];
        call_shares[process] =
            std::clamp<int64_t>(stored.count_below(share.call_limits[process]) - stored.count_below(read(process)), 0,
                                call_shares[process]);
    }
    return share;
}

bool Checker::take_round(const CallSource& source, int64_t least_calls, int64_t round_calls) {
    if (!has_round(source, least_calls)) return false;
    settle_round_that_fits(source, round_calls, std::vector<CallNumber>(state_.read));
    return true;
}

void Checker::take_round_after_skim(const CallSource& source, CheckerState skimmed) {
    const std::vector<CallNumber> first_new = std::exchange(state_, std::move(skimmed)).read;
    settle_round_that_fits(source, threshold::round_calls, first_new);
}

void Checker::add_totals(const Totals& totals) { add_to(state_.totals, totals); }

void Checker::settle_round_that_fits(const CallSource& source, int64_t round_calls,
                                     const std::vector<CallNumber>& first_new) {
    try {
        settle_round(source, round_calls, first_new);
    } catch (const TooHeavy&) {
        // The calls have become heavier, by how much is not known. The next round will tell.
        state_.calls_that_fit = threshold::least_round_calls;
        settle_round(source, round_calls, first_new);
    }
}

void Checker::settle_round(const CallSource& source, int64_t round_calls, const std::vector<CallNumber>& first_new) {
    const std::vector<int64_t> unread = unread_calls(source);
    std::vector<int64_t> shares = shares_of(unread, std::min(round_calls, state_.calls_that_fit));
    const bool follows_skim = first_new != state_.read;
    if (follows_skim && shares != unread) std::ranges::fill(shares, 0);
    const std::vector<MessageNumber> message_ends = share_of_messages(source, shares).ends;
    const CallSet selected = kept_and_next(source, shares);
    const bool could_be_smaller =
        state_.calls_that_fit > std::max(threshold::least_round_calls, 2 * size_of(state_.kept));
    const Trace trace = load(source, selected, message_ends, shares == unread,
                             could_be_smaller ? 2 * threshold::round_bytes : any_bytes);
    if (trace.messages) {
        settle_messages(trace, pair_messages(trace, state_.messages), source.messages, message_ends, state_.messages);
        std::erase_if(state_.messages.in_step, [&](const auto& route) {
            return state_.retired_comms.contains(route.first.comm) && route.second != never_in_step;
        });
    }
    const std::vector<ProcessId> laggards = settle(trace, selected, first_new, state_);
    state_.calls_that_fit = std::clamp(size_of(selected) * threshold::round_bytes / (memory_bytes(trace) + 1),
                                       threshold::least_round_calls, threshold::round_calls);

    // The ranks of a fast job are folded at different moments. One that is only behind for that reason is worth waiting
    // for, where reading on would fill the memory with its peers' calls.
    moved_.resize(shares.size());
    for (ProcessId process = 0; process < shares.size(); ++process)
        moved_[process] = moved_[process] || read(process) > (process < first_new.size() ? first_new[process] : 0);
    waits_for_laggard_ =
        size_of(state_.unjudged) > round_calls && std::ranges::any_of(laggards, [&](ProcessId id) {
            return moved_[id] && shares[id] == unread[id] && trace.processes[id].ending.kind == EndKind::running;
        });
}

std::optional<Page> Checker::take_full_page(int64_t page_calls) {
    if (state_.open_page.calls < std::min(page_calls, state_.calls_that_fit)) return std::nullopt;
    Page page = std::exchange(state_.open_page, {});
    if (page.seqs.size() > Page::most_comms_listed) page.seqs.clear();
    for (ProcessId process = 0; process < state_.read.size(); ++process)
        page.judged.push_back(NumberSet{0, read(process)} - state_.unjudged[process]);
    return page;
}

CallSet Checker::calls_needed(const CallSource& source) const { return kept_and_next(source, unread_calls(source)); }

Excerpt Checker::judge(const CallSource& source) const {
    const CallSet selected =
        waits_for_laggard_ ? kept_and_next(source, std::vector<int64_t>(source.stored.size())) : calls_needed(source);
    const std::vector<MessageNumber> message_ends = waits_for_laggard_
                                                        ? std::vector<MessageNumber>(source.messages.logs.size())
                                                        : ends_for_verdict(state_.messages, source.messages);
    Excerpt excerpt{load(source, selected, message_ends, true)};
    excerpt.analysis = Inquiry{excerpt.trace, state_}.verdict();
    return excerpt;
}

}  // namespace lockstep
