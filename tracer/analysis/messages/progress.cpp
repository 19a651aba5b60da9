#include "analysis/messages/progress.hpp"

#include <algorithm>
#include <limits>
#include <queue>
#include <tuple>
#include <utility>

#include "model/messages.hpp"

namespace lockstep {
namespace {

constexpr int64_t unlimited = std::numeric_limits<int64_t>::max();

MessageSet of_faults(const std::vector<MessageFault>& faults, size_t logs) {
    MessageSet messages(logs);
    for (const MessageFault& fault : faults) {
        for (const auto& [log, number] : fault.messages) {
            if (log < logs) messages[log] = messages[log] | NumberSet{number, number + 1};
        }
    }
    return messages;
}

// The ranks of a fast job are folded at different moments. Beyond this time, reading on would only fill the memory with
// messages whose partners the next fold brings.
int64_t horizon_ns(const MessageSupply& supply) {
    int64_t horizon = unlimited;
    for (LogId log = 0; log < supply.logs.size(); ++log) {
        const StoredLog& stored = supply.logs[log];
        if (stored.freshness == Freshness::behind && !stored.numbers.empty())
            horizon = std::min(horizon, supply.batch_at(log, stored.numbers.end() - 1).start_ns);
    }
    return horizon;
}

}  // namespace

const LogProgress& MessageProgress::of(LogId log) const {
    static const LogProgress nothing_read;
    return log < logs.size() ? logs[log] : nothing_read;
}

MessageSet MessageProgress::kept_and_next(const std::vector<MessageNumber>& ends) const {
    MessageSet selected = of_faults(faults, ends.size());
    for (LogId log = 0; log < ends.size(); ++log)
        selected[log] = selected[log] | of(log).unjudged | NumberSet{of(log).read, ends[log]};
    return selected;
}

MessageSet MessageProgress::needed(const MessageSupply& supply) const {
    return kept_and_next(std::vector(supply.logs.size(), unlimited));
}

MessageSet MessageProgress::beyond_tails(const MessageSupply& supply) const {
    MessageSet surplus = of_faults(faults, supply.logs.size());
    bool any = false;
    for (LogId log = 0; log < surplus.size(); ++log) {
        const StoredLog& stored = supply.logs[log];
        surplus[log] = NumberSet{0, stored.keeps_all ? 0 : stored.numbers.end() - tail_messages} - surplus[log];
        any = any || !(surplus[log] & stored.numbers).empty();
    }
    return any ? surplus : MessageSet{};
}

MessageShare next_share(const MessageProgress& progress, const MessageSupply& supply,
                        const std::vector<CallNumber>& call_ends, int64_t most) {
    MessageShare share;
    const int64_t horizon = horizon_ns(supply);
    using Next = std::tuple<int64_t, LogId, MessageNumber, CallNumber>;
    std::priority_queue<Next, std::vector<Next>, std::greater<>> queue;
    const auto look_at = [&](LogId log) {
        const NumberSet& stored = supply.logs[log].numbers;
        MessageNumber& end = share.ends[log];
        if (end < stored.end() && !stored.contains(end)) {
            const bool has_any = !progress.of(log).unjudged.empty() ||
                                 stored.count_below(end) > stored.count_below(progress.of(log).read);
            share.meets_gap = share.meets_gap || has_any;
            if (has_any) return;
            end = stored.at(stored.count_below(end));
        }
        if (end >= stored.end()) return;
        const StoredBatch batch = supply.batch_at(log, end);
        const bool after_calls = process_of(log) < call_ends.size() && batch.next_call > call_ends[process_of(log)];
        if (batch.start_ns <= horizon && !after_calls) queue.emplace(batch.start_ns, log, batch.end, batch.next_call);
    };
    for (LogId log = 0; log < supply.logs.size(); ++log) {
        share.ends.push_back(progress.of(log).read);
        look_at(log);
    }
    while (!queue.empty() && share.count < most) {
        const auto [start_ns, log, end, next_call] = queue.top();
        queue.pop();
        share.count += end - std::exchange(share.ends[log], end);
        look_at(log);
    }
    if (!queue.empty()) share.call_limits.assign(supply.logs.size() / series_count, unlimited);
    for (; !queue.empty(); queue.pop()) {
        const auto& [start_ns, log, end, next_call] = queue.top();
        share.call_limits[process_of(log)] = std::min(share.call_limits[process_of(log)], next_call);
    }
    return share;
}

std::vector<MessageNumber> ends_for_verdict(const MessageProgress& progress, const MessageSupply& supply) {
    const auto is_behind = [](const StoredLog& log) { return log.freshness == Freshness::behind; };
    if (std::ranges::any_of(supply.logs, is_behind)) return next_share(progress, supply, {}, unlimited).ends;
    std::vector<MessageNumber> ends;
    ends.reserve(supply.logs.size());
    for (const StoredLog& log : supply.logs) ends.push_back(log.numbers.end());
    return ends;
}

}  // namespace lockstep
