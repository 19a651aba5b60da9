#include "analysis/messages/pairing.hpp"

#include <algorithm>
#include <optional>
#include <span>
#include <tuple>
#include <unordered_map>
#include <utility>

namespace lockstep {
namespace {

// One end's messages on a route, in the order of posting.
struct End {
    LogId log = no_id;  // no_id if that rank has no record
    std::vector<uint32_t> messages;
};

struct Route {
    CommId comm = no_id;
    End sends;
    End receives;
};

// How many of each end's messages come before a moment at which all that was sent had been received.
struct Cut {
    size_t sends = 0;
    size_t receives = 0;
};

class Pairing {
public:
    Pairing(const Trace& trace, const MessageProgress& progress)
        : trace_{trace}, messages_{*trace.messages}, progress_{progress}, stretches_(messages_.logs.size()) {}

    MessagePairs run() && {
        for (LogId log = 0; log < messages_.logs.size(); ++log) {
            pairs_.logs.emplace_back(messages_.logs[log].messages.size());
            pairs_.unbroken_from.push_back(
                std::max(progress_.of(log).unbroken_from, messages_.logs[log].unbroken_from));
            sort_into_routes(log);
        }
        for (auto& [key, route] : routes_) pair_route(key, route);
        return std::move(pairs_);
    }

private:
    // A receive that has matched nobody knows what: its log and communicator, and the member and tag that it names.
    using Wildcard = std::tuple<LogId, CommId, uint32_t, std::optional<int64_t>>;
    // Messages have one number if nothing between them is unknown, so that an anchor of one tells those of all.
    struct Stretch {
        uint32_t number = 0;
        bool anchor_holds = true;
    };

    MessagePairs::Entry& entry(MessageRef ref) { return pairs_.logs[ref.log][ref.index]; }

    void sort_into_routes(LogId id) {
        const MessageLog& log = messages_.logs[id];
        const LogProgress& progress = progress_.of(id);
        const NumberSet taking_part =
            (log.numbers & (progress.unjudged | NumberSet{progress.read, log.numbers.end()})) -
            NumberSet{0, pairs_.unbroken_from[id]};
        std::unordered_map<uint64_t, End*> ends;
        for (const auto [first, end] : taking_part.runs()) {
            MessageRef ref{id, log.index_of(first)};
            for (int64_t number = first; number < end; ++number, ++ref.index) {
                const Message& message = messages_[ref];
                const MessageContext& context = messages_.context(ref);
                if (context.comm == no_id || !trace_.comms[context.comm].matchable || !context.arguments.flaw.empty() ||
                    message.state == MessageState::cancelled)
                    continue;
                // NCCL sends nothing for an empty message, so it needs no partner.
                if (message.count == 0 && context.arguments.only_enqueued) continue;
                const uint32_t peer = peer_member(trace_, ref);
                if (peer == no_id && message.knows_peer()) continue;
                entry(ref).match = Match::unknown;
                if (!message.knows_peer() || !message.knows_tag()) {
                    wildcards_.try_emplace(
                        {id, context.comm, peer, message.knows_tag() ? std::optional{message.tag} : std::nullopt},
                        ref.index);
                    continue;
                }
                End*& own = ends[uint64_t{context.comm} << 32 | peer << 1 | static_cast<uint32_t>(context.direction())];
                if (own == nullptr) own = &end_of(id, context, peer);
                own->messages.push_back(ref.index);
            }
        }
    }

    End& end_of(LogId log, const MessageContext& context, uint32_t peer) {
        const Comm& comm = trace_.comms[context.comm];
        const bool sends = context.direction() == Direction::send;
        Route& route = routes_[{comm.number, sends ? context.member : peer, sends ? peer : context.member}];
        route.comm = context.comm;
        End& own = sends ? route.sends : route.receives;
        End& other = sends ? route.receives : route.sends;
        // A damaged file could put one communicator into both series.
        if (own.log != no_id && own.log != log) return strays_;
        own.log = log;
        if (other.log == no_id && comm.members[peer].process != no_id)
            other.log = log_of(comm.members[peer].process, series_of(log));
        return own;
    }

    // A cancelled receive is in the anchors that were taken until then, though no send is.
    const std::vector<Stretch>& stretches_of(LogId id) {
        const MessageLog& log = messages_.logs[id];
        std::vector<Stretch>& stretches = stretches_[id];
        MessageNumber next = 0, tainted_until = 0;
        for (uint32_t stretch = 0; stretches.size() < log.messages.size();) {
            const MessageRef ref{id, static_cast<uint32_t>(stretches.size())};
            const Message& message = messages_[ref];
            const MessageNumber number = messages_.number(ref);
            const bool cancelled = message.state == MessageState::cancelled;
            const bool is_judged = number < progress_.of(id).read && !progress_.of(id).unjudged.contains(number);
            if (number != next || is_judged || (!cancelled && !(message.knows_peer() && message.knows_tag())))
                ++stretch;
            next = number + 1;
            if (cancelled) tainted_until = std::max(tainted_until, message.messages_before_end);
            stretches.push_back({stretch, message.has(Message::anchored) && number >= tainted_until});
        }
        return stretches;
    }

    // The weight of all earlier messages, at each position where that can be worked out, in order.
    std::vector<std::pair<uint64_t, size_t>> weights_of(const End& end) {
        std::vector<std::pair<uint64_t, size_t>> weights;
        const std::vector<Stretch>& stretches = stretches_of(end.log);
        for (size_t first = 0, position = 0; first < end.messages.size(); first = position) {
            const size_t start = weights.size();
            std::optional<uint64_t> offset;
            uint64_t sum = 0;
            weights.emplace_back(sum, first);
            for (; position < end.messages.size() &&
                   stretches[end.messages[position]].number == stretches[end.messages[first]].number;
                 ++position) {
                const Message& message = messages_[{end.log, end.messages[position]}];
                if (!offset && stretches[end.messages[position]].anchor_holds) offset = message.anchor - sum;
                weights.emplace_back(sum += route_weight(message.tag), position + 1);
            }
            if (!offset) weights.resize(start);
            for (auto& [weight, at] : std::span{weights}.subspan(start)) weight += offset.value_or(0);
        }
        // If the other end's first message is its first ever, nothing of this one's has been paired yet.
        if (pairs_.unbroken_from[end.log] == 0) weights.emplace(weights.begin(), 0, 0);
        return weights;
    }

    std::optional<Cut> find_cut(const Route& route) {
        std::unordered_map<uint64_t, size_t> sent;
        for (const auto& [weight, position] : weights_of(route.sends)) sent.try_emplace(weight, position);
        for (const auto& [weight, position] : weights_of(route.receives)) {
            if (const auto same = sent.find(weight); same != sent.end()) return Cut{same->second, position};
        }
        return std::nullopt;
    }

    void set_apart(End& end, size_t count) {
        for (const uint32_t index : std::span{end.messages}.first(count)) entry({end.log, index}) = {};
        end.messages.erase(end.messages.begin(), end.messages.begin() + static_cast<ptrdiff_t>(count));
    }

    // A message that went into a CUDA graph runs any number of times.
    [[nodiscard]] bool has_replays(const End& end) const {
        return end.log != no_id && series_of(end.log) == Series::others &&
               std::ranges::any_of(end.messages, [&](uint32_t index) {
                   const MessageRef ref{end.log, index};
                   return messages_[ref].state == MessageState::released &&
                          messages_.context(ref).arguments.only_enqueued;
               });
    }

    void pair_route(const RouteKey& key, Route& route) {
        if (route.sends.log == no_id || route.receives.log == no_id) return;
        const RouteStarts now{pairs_.unbroken_from[route.sends.log], pairs_.unbroken_from[route.receives.log]};
        const auto known = progress_.in_step.find(key);
        RouteStarts then = known != progress_.in_step.end() ? known->second : RouteStarts{};
        if (has_replays(route.sends) || has_replays(route.receives)) then = never_in_step;
        if (then != now && then != never_in_step) {
            const std::optional<Cut> cut = find_cut(route);
            if (!cut) return;
            set_apart(route.sends, cut->sends);
            set_apart(route.receives, cut->receives);
            pairs_.in_step[key] = now;
        }
        if (then != never_in_step && pair_by_tag(key, route)) return;
        pairs_.in_step[key] = never_in_step;
        set_apart(route.sends, route.sends.messages.size());
        set_apart(route.receives, route.receives.messages.size());
    }

    // False if a receive got another amount than its partner sent, which shows that some messages went unseen.
    bool pair_by_tag(const RouteKey& key, Route& route) {
        const auto tag_at = [&](const End& end) {
            return [&](uint32_t index) { return messages_[{end.log, index}].tag; };
        };
        for (End* const end : {&route.sends, &route.receives}) {
            if (!std::ranges::is_sorted(end->messages, {}, tag_at(*end)))
                std::ranges::stable_sort(end->messages, {}, tag_at(*end));
        }
        std::span<const uint32_t> sends = route.sends.messages, receives = route.receives.messages;
        bool consistent = true;
        while (!sends.empty() || !receives.empty()) {
            const bool by_send = receives.empty() || (!sends.empty() && tag_at(route.sends)(sends[0]) <
                                                                            tag_at(route.receives)(receives[0]));
            const int64_t tag = by_send ? tag_at(route.sends)(sends[0]) : tag_at(route.receives)(receives[0]);
            const auto take = [&](std::span<const uint32_t>& rest, const End& end) {
                const size_t count = std::ranges::upper_bound(rest, tag, {}, tag_at(end)) - rest.begin();
                return std::exchange(rest, rest.subspan(count)).first(count);
            };
            consistent = pair_in_order(route, take(sends, route.sends), take(receives, route.receives),
                                       first_wildcard(route, key.sender, tag)) &&
                         consistent;
        }
        return consistent;
    }

    [[nodiscard]] uint32_t first_wildcard(const Route& route, uint32_t sender, int64_t tag) const {
        uint32_t first = no_id;
        if (wildcards_.empty()) return first;
        const LogId log = route.receives.log;
        for (const Wildcard& fitting :
             {Wildcard{log, route.comm, no_id, tag}, Wildcard{log, route.comm, no_id, std::nullopt},
              Wildcard{log, route.comm, sender, std::nullopt}}) {
            if (const auto found = wildcards_.find(fitting); found != wildcards_.end())
                first = std::min(first, found->second);
        }
        return first;
    }

    [[nodiscard]] bool threads_may_race(LogId log, std::span<const uint32_t> indexes) const {
        if (series_of(log) == Series::mpi && !trace_.processes[process_of(log)].threads_call) return false;
        return std::ranges::any_of(indexes, [&](uint32_t index) {
            return messages_.context({log, index}).thread != messages_.context({log, indexes.front()}).thread;
        });
    }

    bool pair_in_order(const Route& route, std::span<const uint32_t> sends, std::span<const uint32_t> receives,
                       uint32_t wildcard) {
        const bool in_doubt =
            threads_may_race(route.sends.log, sends) || threads_may_race(route.receives.log, receives);
        const size_t certain = std::ranges::lower_bound(receives, wildcard) - receives.begin();
        bool consistent = true;
        for (size_t turn = 0; turn < std::max(sends.size(), certain); ++turn) {
            const MessageRef send{route.sends.log, turn < sends.size() ? sends[turn] : no_id};
            const MessageRef receive{route.receives.log, turn < certain ? receives[turn] : no_id};
            if (send && receive) {
                entry(send) = {receive, in_doubt ? Match::doubtful : Match::paired};
                entry(receive) = {send, entry(send).match};
                consistent = consistent && (in_doubt || amounts_agree(send, receive));
            } else if (receive || wildcard == no_id) {
                entry(receive ? receive : send).match = Match::alone;
            } else if (turn == certain && !in_doubt) {
                entry(send).match = Match::contested;
            }
        }
        return consistent;
    }

    [[nodiscard]] bool amounts_agree(MessageRef send, MessageRef receive) const {
        if (messages_[receive].unfilled_bytes == unknown_bytes) return true;
        const std::optional<int64_t> sent = messages_.bytes(send), received = messages_.bytes(receive);
        return !sent || !received || sent == received;
    }

    const Trace& trace_;
    const Messages& messages_;
    const MessageProgress& progress_;
    MessagePairs pairs_;
    std::map<RouteKey, Route> routes_;
    End strays_;
    std::map<Wildcard, uint32_t> wildcards_;  // the first of each
    std::vector<std::vector<Stretch>> stretches_;
};

}  // namespace

MessagePairs pair_messages(const Trace& trace, const MessageProgress& progress) {
    return trace.messages ? Pairing{trace, progress}.run() : MessagePairs{};
}

}  // namespace lockstep
