// Pairing messages of which only the ends were kept, and following waits through them.
#include <gtest/gtest.h>

#include <deque>
#include <map>
#include <random>

#include "analysis/delays.hpp"
#include "analysis/messages/pairing.hpp"
#include "analysis/scene.hpp"

namespace lockstep::test {
namespace {

constexpr LogId senders_log = log_of(0, Series::mpi), receivers_log = log_of(1, Series::mpi);

// Rank 0's sends to rank 1, and the receives that take them. Both ends have their message's serial number as count.
class Route {
public:
    // The receiver takes the tags in any order, and lags by up to this many messages.
    Route(std::mt19937_64& random, size_t most_in_flight) {
        std::map<int64_t, std::deque<int64_t>> in_flight;
        const uint64_t tags = 1 + random() % 4;
        while (sends_.size() < 300) {
            if (in_flight.empty() || (sends_.size() - receives_.size() < most_in_flight && random() % 2 == 0)) {
                const auto tag = static_cast<int64_t>(random() % tags);
                in_flight[tag].push_back(std::ssize(sends_));
                add(sends_, 1, tag, std::ssize(sends_));
                continue;
            }
            const auto taken = std::next(in_flight.begin(), static_cast<ptrdiff_t>(random() % in_flight.size()));
            add(receives_, 0, taken->first, taken->second.front());
            taken->second.pop_front();
            if (taken->second.empty()) in_flight.erase(taken);
        }
    }

    [[nodiscard]] std::shared_ptr<const Messages> tails(int64_t first_send, int64_t first_receive) const {
        Messages kept{std::vector<MessageLog>(2 * size_t{series_count})};
        kept.logs[senders_log] = tail(sends_, first_send, {.comm = 0, .member = 0, .arguments = {.send = items(1)}});
        kept.logs[receivers_log] =
            tail(receives_, first_receive, {.comm = 0, .member = 1, .arguments = {.recv = items(1)}});
        return std::make_shared<const Messages>(std::move(kept));
    }

private:
    static void add(std::vector<Message>& log, int32_t peer, int64_t tag, int64_t serial) {
        const uint64_t anchor = log.empty() ? 0 : log.back().anchor + route_weight(log.back().tag);
        log.push_back({MessageState::done, Message::anchored, peer, tag, serial, 0, 0, 0, anchor});
    }
    static MessageLog tail(const std::vector<Message>& all, int64_t first, const MessageContext& context) {
        return {{context}, {all.begin() + first, all.end()}, {}, NumberSet{first, std::ssize(all)}, first};
    }

    std::vector<Message> sends_, receives_;
};

TEST(Pairing, CutTailsGiveOnlyRightPairsAndMostOfThem) {
    int64_t paired = 0, possible = 0;
    for (uint64_t seed = 0; seed < 500; ++seed) {
        SCOPED_TRACE(seed);
        std::mt19937_64 random{seed};
        const Route route{random, 1 + random() % 12};
        const auto first = [&] { return static_cast<int64_t>(random() % 3 == 0 ? 0 : random() % 280); };
        Scene scene{2};
        scene.trace().messages = route.tails(first(), first());
        const Messages& messages = *scene.trace().messages;
        const MessagePairs pairs = pair_messages(scene.trace());
        messages.for_each([&](MessageRef ref) {
            const std::vector<Message>& theirs =
                messages.logs[ref.log == senders_log ? receivers_log : senders_log].messages;
            const bool has_partner = std::ranges::count(theirs, messages[ref].count, &Message::count) > 0;
            possible += has_partner ? 1 : 0;
            if (const MessageRef partner = pairs.partner(ref)) {
                ++paired;
                EXPECT_EQ(messages[partner].count, messages[ref].count);
            }
            // Every receive had a send, even if that is no longer kept.
            EXPECT_TRUE(pairs[ref].match != Match::alone || (ref.log == senders_log && !has_partner));
        });
    }
    EXPECT_GT(paired, possible * 9 / 10);
}

// The ranks of a chain, each with the time that it was blocked on its left neighbour.
std::vector<RankTime> delays_in_chain(const std::vector<int64_t>& blocked_s, std::vector<RankTime> ranks) {
    Scene scene{static_cast<int32_t>(blocked_s.size())};
    for (int32_t rank = 1; rank < std::ssize(blocked_s); ++rank) {
        const int64_t ns = blocked_s[rank] * second;
        scene.process(rank).time_spent = std::make_shared<const TimeSpent>(TimeSpent{ns, {{rank - 1, ns}}, {}});
    }
    ranks.resize(blocked_s.size());
    follow_delays(scene.trace(), ranks);
    return ranks;
}

TEST(Delays, AreNotBlamedOnTheRanksThatPassThemOn) {
    // Rank 0 waits in a collective. Rank 1 is slow, and rank 4 comes last to that collective because of it.
    const std::vector<RankTime> ranks =
        delays_in_chain({0, 0, 8, 8, 8}, {{.total_ns = 8 * second}, {}, {}, {}, {.caused_ns = 8 * second}});
    EXPECT_EQ(std::ranges::max_element(ranks, {}, &RankTime::caused_ns) - ranks.begin(), 1);
    EXPECT_EQ(ranks[1].by_messages_ns, 8 * second);
    EXPECT_EQ(ranks[2].caused_ns + ranks[3].caused_ns + ranks[4].caused_ns, 0);
}

TEST(Delays, NobodyIsToBlameWhereAllWaitAlike) {
    for (const RankTime& rank : delays_in_chain({0, 5, 5, 5}, {{.total_ns = 5 * second}})) EXPECT_EQ(rank.caused_ns, 0);
}

}  // namespace
}  // namespace lockstep::test
