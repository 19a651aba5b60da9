// Calls that hosts queue and devices run.
#include <gtest/gtest.h>

#include <array>
#include <csignal>

#include "analysis/pulse.hpp"
#include "analysis/report.hpp"
#include "analysis/scene.hpp"
#include "analysis/statistics.hpp"

namespace lockstep::test {
namespace {

Fingerprint queued(Fingerprint call) {
    call.api = Api::nccl;
    call.only_enqueued = true;
    return call;
}

const Fingerprint sum = queued(allreduce(items(1)));
const Site synchronise{.function = "cuStreamSynchronize", .module = "/usr/lib/libcuda.so.1", .role = FrameRole::entry};

enum class Got : uint8_t { unseen, queued, started, finished };

class Gpus : public Scene {
public:
    using Scene::Scene;

    CallRef queue(int32_t rank, Got got, int32_t line, CommId on = 0, const Fingerprint& arguments = sum) {
        const CallRef made = call(rank, arguments, line, {.comm = on, .returns = got == Got::unseen});
        if (got == Got::unseen) return made;
        CallDetail& detail = process(rank).details[made.index];
        detail.returned_ns = now_ns[rank] + 10;
        if (got >= Got::started) detail.started_ns = now_ns[rank] + 20;
        if (got == Got::finished) process(rank).calls.set_exit(made.index, now_ns[rank] + 120);
        return made;
    }
    void queue_all(Got got, int32_t line) {
        for (int32_t rank = 0; rank < std::ssize(now_ns); ++rank) queue(rank, got, line);
    }
    void run_ahead(int32_t rank, int calls, Got got = Got::queued) {
        for (int call = 0; call < calls; ++call) queue(rank, got, 3);
    }

    void synchronises(int32_t rank) { sample(rank, Activity::computing, {synchronise, {"a.c", 8}}); }
    void sleeps(int32_t rank) { sample(rank, Activity::sleeping, {{"a.c", 9}}); }
    void crash(int32_t rank, uint32_t thread, int signal, int64_t time_ns) {
        Snapshot snapshot = process(rank).snapshot ? *process(rank).snapshot : Snapshot{};
        snapshot.failure =
            Failure{Failure::Cause::crash, thread, time_ns, signal == SIGABRT ? "SIGABRT" : "SIGSEGV", "",
                    stack({{"a.c", 77}})};
        process(rank).snapshot = std::make_shared<const Snapshot>(snapshot);
        process(rank).ending = {EndKind::crashed, signal};
        process(rank).last_seen_ns = time_ns;
    }
    // The launcher then ends the others.
    void watchdog_aborts(int32_t rank) {
        for (Process& each : trace().processes) each.ending = {EndKind::killed, SIGTERM};
        crash(rank, 5, SIGABRT, 59 * second);
    }

    bool says(const std::string& words) { return report().find(words) != std::string::npos; }
    std::string report() { return report_text(trace(), analyse(trace()), {}); }
};

// The hosts have run ahead of the second call by 4, 0 and 2 calls.
Gpus stuck_kernel(Got got = Got::started) {
    Gpus job{3};
    job.queue_all(got == Got::unseen ? got : Got::finished, 1);
    job.queue_all(got, 2);
    job.run_ahead(0, 4, std::min(got, Got::queued));
    job.run_ahead(2, 2, std::min(got, Got::queued));
    for (const int32_t rank : {0, 1, 2}) job.synchronises(rank);
    return job;
}

Gpus absent_rank(Got got = Got::started) {
    Gpus job{3};
    job.queue_all(got == Got::unseen ? got : Got::finished, 1);
    for (const int32_t rank : {0, 2}) job.queue(rank, got, 2);
    job.run_ahead(0, 3, std::min(got, Got::queued));
    job.sleeps(1);
    return job;
}

// Each rank has queued one call on each of two communicators, the first as `first` and the other as `second`.
Gpus crossed(Got first, std::optional<Got> then) {
    Gpus job{2};
    const CommId other = job.comm("other", {0, 1});
    job.queue(0, first, 1);
    job.queue(1, first, 2, other);
    if (!then) return job;
    job.queue(0, *then, 2, other);
    job.queue(1, *then, 1);
    return job;
}

TEST(Devices, AKernelThatAllHaveStartedIsStuckHoweverFarTheHostsRanAhead) {
    for (const int32_t aborted : {0, 1, 2}) {
        Gpus job = stuck_kernel();
        EXPECT_EQ(job.findings(), "warning stuck_call line 2");
        EXPECT_TRUE(job.says("All ranks started the call")) << job.report();
        EXPECT_GT(standstill_ns(analyse(job.trace()).waits), 50 * second);
        job.watchdog_aborts(aborted);
        EXPECT_EQ(job.findings(), "error stuck_call line 2");
        EXPECT_TRUE(job.says("as a watchdog does")) << job.report();
    }
}

TEST(Devices, CallsThatHaveJustBeenQueuedAreNoFinding) {
    for (Gpus job : {stuck_kernel(), absent_rank(), crossed(Got::started, Got::queued), stuck_kernel(Got::unseen)}) {
        for (Process& process : job.trace().processes) process.last_seen_ns = second / 2;
        EXPECT_EQ(job.findings(), "");
    }
}

TEST(Devices, AJobThatSucceededWaitsForNoReport) {
    Gpus job{2};
    job.queue_all(Got::started, 1);
    for (Process& process : job.trace().processes) process.ending = {EndKind::exited};
    EXPECT_EQ(job.findings(), "");
}

TEST(Devices, AGpuThatHasNotStartedTheCallIsNamed) {
    Gpus job{3};
    for (const int32_t rank : {0, 1, 2}) job.queue(rank, rank == 1 ? Got::queued : Got::started, 2);
    EXPECT_EQ(job.findings(), "warning stuck_call 1 line 2");
    EXPECT_TRUE(job.says("On rank 1, the GPU has not started it")) << job.report();
}

TEST(Devices, ARankThatVanishedInTheCallIsNamed) {
    Gpus job = stuck_kernel();
    job.watchdog_aborts(0);
    job.process(2).ending = {EndKind::killed};
    job.process(2).last_seen_ns = second / 10;
    EXPECT_EQ(job.findings(), "error stuck_call 2 line 2");
}

TEST(Devices, AHostThatCrashesWithCallsUnderWayHasFailedOutsideThem) {
    Gpus job = stuck_kernel();
    job.watchdog_aborts(0);
    job.crash(1, 0, SIGSEGV, second / 10);
    EXPECT_EQ(job.findings(), "error rank_failed 1 line 77");
}

TEST(Devices, AnAbsentRankHasStalledWhetherOrNotFinishesAreSeen) {
    for (const Got got : {Got::started, Got::unseen}) {
        Gpus job = absent_rank(got);
        EXPECT_EQ(job.findings(), "warning stalled_rank 1 line 9");
        job.watchdog_aborts(2);
        EXPECT_EQ(job.findings(), "error stalled_rank 1 line 9");
    }
}

TEST(Devices, AMismatchExplainsTheHangAndTheAbort) {
    for (const Got got : {Got::started, Got::unseen}) {
        Gpus job{3};
        for (const int32_t rank : {0, 1, 2}) job.queue(rank, got, 2, 0, queued(allreduce(items(rank == 1 ? 7 : 9))));
        job.run_ahead(1, 2, std::min(got, Got::queued));
        EXPECT_EQ(job.findings(), "error count_mismatch 1 line 2");
        job.watchdog_aborts(0);
        EXPECT_EQ(job.findings(), "error count_mismatch 1 line 2");
    }
}

TEST(Devices, ASkipInALoopIsOneHoweverFarTheHostsRanAhead) {
    const std::array step{queued(allreduce(items(50))), queued(allreduce(items(1000))), queued(barrier)};
    for (const int odd_ranks_calls : {2, 3, 14}) {
        for (const int others_calls : {2, 3, 6, 15}) {
            Gpus job{3};
            for (const int32_t rank : {0, 1, 2}) {
                const int end = 9 + (rank == 1 ? odd_ranks_calls + 1 : others_calls);
                for (int call = 0; call < end; ++call) {
                    if (rank != 1 || call != 9)
                        job.queue(rank, call < 9 ? Got::finished : Got::queued, 10 + call % 3, 0, step[call % 3]);
                }
            }
            EXPECT_EQ(job.findings(), "error missing_rank 1 line 10") << odd_ranks_calls << " " << others_calls;
        }
    }
}

TEST(Devices, CrossedOrderOnOneStreamIsADeadlock) {
    for (const Got first : {Got::started, Got::queued}) {
        Gpus job = crossed(first, Got::queued);
        EXPECT_EQ(job.findings(), "error deadlock 0-1 line 1");
        job.watchdog_aborts(1);
        EXPECT_EQ(job.findings(), "error deadlock 0-1 line 1");
    }
    EXPECT_EQ(crossed(Got::finished, Got::finished).findings(), "");
}

TEST(Devices, CallsBehindAReceiveHaveNotCome) {
    Gpus job{2};
    job.queue_all(Got::finished, 1);
    job.wait(0, WaitKind::receive, 1);
    job.process(0).waits[0].function = "ncclRecv";
    job.queue(0, Got::queued, 2);
    job.queue(1, Got::started, 2);
    job.sleeps(1);
    EXPECT_EQ(job.findings(), "warning deadlock 0-1 line 2");
    job.synchronises(1);
    EXPECT_EQ(job.findings(), "error deadlock 0-1 line 2");
    job.watchdog_aborts(0);
    EXPECT_EQ(job.findings(), "error deadlock 0-1 line 2");
}

TEST(Devices, ACycleThroughAFreeHostIsNotProven) {
    Gpus job = crossed(Got::started, std::nullopt);
    job.synchronises(0);
    job.sleeps(1);
    EXPECT_EQ(job.findings(), "warning deadlock 0-1 line 1");
    EXPECT_FALSE(analyse(job.trace()).waits[0].stuck);
    job.synchronises(1);
    EXPECT_EQ(job.findings(), "error deadlock 0-1 line 1");
}

TEST(Devices, WithoutReportsTheRankThatQueuedLeastIsNotBlamed) {
    Gpus job = stuck_kernel(Got::unseen);
    EXPECT_EQ(job.findings(), "warning stuck_call line 2");
    EXPECT_TRUE(job.says("Which of them finished is unknown")) << job.report();
    EXPECT_GT(standstill_ns(analyse(job.trace()).waits), 50 * second);
    job.watchdog_aborts(1);
    EXPECT_EQ(job.findings(), "error stuck_call line 2");
}

TEST(Devices, WithoutReportsEqualQueuesAreNoStandstill) {
    Gpus job{2};
    job.queue_all(Got::unseen, 1);
    for (const int32_t rank : {0, 1}) job.synchronises(rank);
    EXPECT_EQ(job.findings(), "");
    EXPECT_EQ(standstill_ns(analyse(job.trace()).waits), 0);
}

TEST(Devices, WithoutReportsCrossedOrderCountsOnlyOnceTheHostsAreHeld) {
    Gpus job = crossed(Got::unseen, Got::unseen);
    EXPECT_EQ(job.findings(), "");
    for (const int32_t rank : {0, 1}) job.synchronises(rank);
    EXPECT_TRUE(job.findings().starts_with("warning possible_deadlock 0-1")) << job.findings();
    job.watchdog_aborts(0);
    EXPECT_TRUE(job.findings().starts_with("error deadlock 0-1")) << job.findings();
}

TEST(Devices, AnAbortedCommunicatorHoldsUpNothingOnceTheDeviceWorksAgain) {
    Gpus job{2};
    const CommId fresh = job.comm("fresh", {0, 1});
    job.queue_all(Got::started, 1);
    job.all({.op = Op::comm_free, .api = Api::nccl}, 2);
    EXPECT_EQ(job.findings(), "warning stuck_call line 1");
    for (const int32_t rank : {0, 1}) job.queue(rank, Got::finished, 3, fresh);
    EXPECT_EQ(job.findings(), "");
}

TEST(Devices, AHostsCallIsStuckTooIfAllAreInIt) {
    Scene scene{2};
    scene.all(allreduce(items(1)), 4, {.returns = false});
    EXPECT_EQ(scene.findings(), "warning stuck_call line 4");
}

TEST(Devices, AWatchdogMayAbortAHostThatIsInACall) {
    Gpus job{2};
    job.queue_all(Got::unseen, 1);
    job.all(sum, 4, {.returns = false});
    job.watchdog_aborts(0);
    EXPECT_EQ(job.findings(), "error stuck_call line 4");
}

TEST(Devices, StatisticsTakeTheDevicesTimesOrSayThatThereAreNone) {
    Gpus job{2};
    job.queue_all(Got::finished, 1);
    job.process(1).details[0].started_ns = job.now_ns[1] + 50;
    const Statistics timed = compute_statistics(job.trace(), analyse(job.trace()));
    EXPECT_EQ(timed.device_times, DeviceTimes::all);
    EXPECT_EQ(timed.ranks[0].total_ns, 100);
    EXPECT_EQ(timed.ranks[1].caused_ns, 30);

    Gpus unseen{2};
    unseen.queue_all(Got::unseen, 1);
    const Statistics untimed = compute_statistics(unseen.trace(), analyse(unseen.trace()));
    EXPECT_EQ(untimed.device_times, DeviceTimes::none);
    EXPECT_EQ(untimed.ranks[0].total_ns, 0);
}

}  // namespace
}  // namespace lockstep::test
