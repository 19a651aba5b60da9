#include "analysis/messages/settling.hpp"

#include <algorithm>

#include "analysis/messages/faults.hpp"
#include "analysis/thresholds.hpp"

namespace lockstep {
namespace {

class MessageSettling {
public:
    MessageSettling(const Trace& trace, const MessagePairs& pairs, const MessageSupply& supply,
                    const std::vector<MessageNumber>& ends, bool to_the_end)
        : trace_{trace}, messages_{*trace.messages}, pairs_{pairs}, ends_{ends} {
        const int64_t recent = threshold::recent_messages(std::ssize(trace.processes));
        for (LogId log = 0; log < messages_.logs.size(); ++log) {
            const NumberSet& stored = supply.logs[log].numbers;
            closes_.push_back(to_the_end || (ends[log] < stored.end() && !stored.contains(ends[log])));
            const NumberSet& numbers = messages_.logs[log].numbers;
            first_recent_.push_back(numbers.count_below(closes_.back() ? numbers.end() : ends[log] - recent));
        }
    }

    std::vector<MessageRef> run(const MessageSupply& supply, MessageProgress& progress) {
        std::vector<MessageRef> judged;
        MessageFaults faults{trace_, pairs_, progress.faults};
        faults.look_for_buffering();
        progress.logs.resize(messages_.logs.size());
        for (LogId log = 0; log < messages_.logs.size(); ++log) {
            LogProgress& own = progress.logs[log];
            const NumberSet& numbers = messages_.logs[log].numbers;
            NumberSet unjudged;
            const NumberSet looked_at = numbers & (own.unjudged | NumberSet{own.read, ends_[log]});
            for (const auto [first, end] : looked_at.runs()) {
                MessageRef ref{log, messages_.logs[log].index_of(first)};
                for (MessageNumber number = first; number < end; ++number, ++ref.index) {
                    if (!can_be_judged(ref)) {
                        unjudged.add(number);
                        continue;
                    }
                    judged.push_back(ref);
                    // It may yet be cancelled.
                    if (messages_[ref].state != MessageState::open || !pairs_.partner(ref)) faults.examine(ref);
                }
            }
            own = {ends_[log], pairs_.unbroken_from[log], std::move(unjudged)};
            break_off_if_need_be(log, supply.logs[log].numbers, own, judged);
        }
        for (const auto& [route, starts] : pairs_.in_step) progress.in_step[route] = starts;
        return judged;
    }

private:
    // From now on its route counts as in step, so in a later round it would take another message's partner.
    [[nodiscard]] bool is_before_cut(MessageRef ref) const {
        const uint32_t peer = pairs_.in_step.empty() ? no_id : peer_member(trace_, ref);
        if (peer == no_id) return false;
        const MessageContext& context = messages_.context(ref);
        const bool sends = context.direction() == Direction::send;
        const auto route = pairs_.in_step.find(
            {trace_.comms[context.comm].number, sends ? context.member : peer, sends ? peer : context.member});
        return route != pairs_.in_step.end() && route->second != never_in_step;
    }

    // The latest stay, since a finding shows them and a cycle may lead through them.
    [[nodiscard]] bool can_be_judged(MessageRef ref) const {
        const auto [partner, match] = pairs_[ref];
        if (closes_[ref.log] || (partner && closes_[partner.log])) return true;
        if (match == Match::apart && is_before_cut(ref)) return true;
        if (ref.index >= first_recent_[ref.log]) return false;
        if (!partner) return match == Match::apart;
        const MessageRef receive = messages_.context(ref).direction() == Direction::receive ? ref : partner;
        return partner.index < first_recent_[partner.log] && messages_[receive].state != MessageState::open;
    }

    // After a gap, or with too many messages that find no partner, the log's routes must be brought into step again.
    void break_off_if_need_be(LogId log, const NumberSet& stored, LogProgress& own,
                              std::vector<MessageRef>& judged) const {
        if (closes_[log] && own.read < stored.end())
            own.unbroken_from = own.read = stored.at(stored.count_below(own.read));
        const int64_t most = threshold::most_unpaired_messages(std::ssize(trace_.processes));
        if (own.unjudged.size() <= most) return;
        const int64_t dropped = own.unjudged.size() - most / 2;
        for (int64_t index = 0; index < dropped; ++index)
            judged.push_back({log, messages_.logs[log].index_of(own.unjudged.at(index))});
        own.unbroken_from = own.unjudged.at(dropped);
        own.unjudged = own.unjudged - NumberSet{0, own.unbroken_from};
    }

    const Trace& trace_;
    const Messages& messages_;
    const MessagePairs& pairs_;
    const std::vector<MessageNumber>& ends_;
    std::vector<bool> closes_;  // these go by LogId
    std::vector<int64_t> first_recent_;
};

}  // namespace

std::vector<MessageRef> settle_messages(const Trace& excerpt, const MessagePairs& pairs, const MessageSupply& supply,
                                        const std::vector<MessageNumber>& ends, MessageProgress& progress,
                                        bool to_the_end) {
    // A process may have joined since the supply was listed.
    if (!excerpt.messages || excerpt.messages->logs.size() != ends.size()) return {};
    return MessageSettling{excerpt, pairs, supply, ends, to_the_end}.run(supply, progress);
}

}  // namespace lockstep
