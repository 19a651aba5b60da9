#include "viewer/state/traffic.hpp"

#include <gtest/gtest.h>

#include <utility>

#include "analysis/message_times.hpp"
#include "model/message_builder.hpp"

namespace lockstep::viewer {
namespace {

constexpr int64_t steps = 5000;
constexpr int64_t period_ns = 10'000;
constexpr int64_t wait_ns = 4000;

// In each step, rank 1 waits for a message from rank 0. In the end, rank 0 sends one more. There is no call.
Trace stream() {
    TraceBuilder builder;
    for (const int32_t rank : {0, 1}) {
        builder.add_process(
            {.rank = rank, .world_size = 2, .ending = {EndKind::exited}, .last_seen_ns = (steps + 1) * period_ns});
    }
    builder.add_comm({.identity = 1, .name = "world"}, {0, 1});
    MessageBuilder messages{builder};
    const LogId sender = log_of(0, Series::mpi), receiver = log_of(1, Series::mpi);
    const int64_t send = messages.add_context(
        sender, messages.context(0, "Isend", {.comm = 0, .fingerprint = {.op = Op::unknown, .send = Buffer{}}}));
    const int64_t receive = messages.add_context(
        receiver, messages.context(1, "Recv", {.comm = 0, .fingerprint = {.op = Op::unknown, .recv = Buffer{}}}));
    for (int64_t step = 0; step <= steps; ++step) {
        const int64_t start_ns = step * period_ns;
        messages.add(sender, {.state = MessageState::done,
                              .peer = 1,
                              .context = send,
                              .enter_ns = start_ns + wait_ns - 100,
                              .exit_ns = start_ns + wait_ns,
                              .messages_before_end = step + 1});
        if (step == steps) break;
        messages.add(receiver, {.state = MessageState::done,
                                .context = receive,
                                .enter_ns = start_ns,
                                .exit_ns = start_ns + wait_ns,
                                .wait_context = receive,
                                .wait_ns = start_ns,
                                .messages_before_end = step + 1});
    }
    std::move(messages).finish();
    return std::move(builder.trace());
}

std::shared_ptr<const Traffic> traffic_of(TimeSpan span, size_t most_items, bool is_wanted = true) {
    const CheckedRun checked{stream()};
    const viewer::Run run{
        checked.verdict(), checked.verdict(), {}, {checked.message_count(), first_message_ns(checked)}};
    return read_traffic(
        run, checked, Timing{run, checked}, span, [=] { return is_wanted; }, most_items);
}

TEST(Traffic, ThinningKeepsTheBlockedTimeTheUnmatchedSendAndSomeOfEveryStretch) {
    constexpr size_t most_items = 600;
    const std::shared_ptr<const Traffic> traffic = traffic_of({}, most_items);
    const Traffic::OfProcess &sender = traffic->processes[0], &receiver = traffic->processes[1];
    EXPECT_LE(sender.exchanges.size() + receiver.exchanges.size() + receiver.waits.size(), most_items);
    EXPECT_EQ(sender.unmatched.size(), 1U);
    EXPECT_EQ(receiver.waits.back().total_ns, steps * wait_ns);

    ASSERT_GT(sender.exchanges.size(), most_items / 20);
    int64_t previous_ns = 0;
    for (const Exchange& exchange : sender.exchanges) {
        EXPECT_EQ(exchange.other.exit_ns, exchange.own.enter_ns + 100);
        EXPECT_LE(exchange.own.enter_ns - std::exchange(previous_ns, exchange.own.enter_ns), 2 * traffic->grain_ns);
    }
    EXPECT_EQ(traffic->waiting.at(0, HeatMap::slices / 2), 0);
    EXPECT_NEAR(traffic->waiting.at(1, HeatMap::slices / 2), 0.4, 0.02);
}

TEST(Traffic, ACloseUpHasAllOfItsTime) {
    const std::shared_ptr<const Traffic> traffic = traffic_of({2000 * period_ns, 2100 * period_ns - 1}, 600);
    EXPECT_EQ(traffic->grain_ns, 0);
    EXPECT_EQ(traffic->processes[0].exchanges.size(), 100U);
    EXPECT_EQ(traffic->processes[1].waits.size(), 100U);
    EXPECT_TRUE(traffic->processes[0].unmatched.empty());
}

TEST(Traffic, AReadingThatIsNoLongerWantedGivesNothing) { EXPECT_EQ(traffic_of({}, 600, false), nullptr); }

}  // namespace
}  // namespace lockstep::viewer
