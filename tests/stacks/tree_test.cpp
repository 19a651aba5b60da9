#include <gtest/gtest.h>

#include <algorithm>
#include <csignal>
#include <nlohmann/json.hpp>

#include "analysis/call_fields.hpp"
#include "analysis/stack_tree.hpp"
#include "model/snapshot.hpp"

namespace lockstep {
namespace {

class Tree : public ::testing::Test {
protected:
    // In main at this line, below a library's entry and one of its inner functions.
    StackId stack_at(int32_t line, const std::string& entry, uint64_t inner_offset = 0) {
        const auto first = static_cast<SiteId>(trace.sites.size());
        trace.sites.push_back(
            {.function = "poll", .module = "libnet.so", .offset = inner_offset, .role = FrameRole::inner});
        trace.sites.push_back({.function = entry, .module = "libnet.so", .role = FrameRole::entry});
        trace.sites.push_back({.file = "/src/solver.c", .line = line, .function = "solve"});
        trace.sites.push_back({.file = "/src/main.c", .line = 5, .function = "main"});
        trace.stacks.push_back({first, first + 1, first + 2, first + 3});
        return static_cast<StackId>(trace.stacks.size() - 1);
    }

    Process& add_rank(Snapshot snapshot) {
        const auto rank = static_cast<int32_t>(trace.processes.size());
        analysis.waits.emplace_back();
        return trace.processes.emplace_back(Process{.rank = rank,
                                                    .pid = 100 + rank,
                                                    .host = "node",
                                                    .snapshot = std::make_shared<Snapshot>(std::move(snapshot))});
    }
    void add_rank(StackId stack, Activity activity) { add_rank({.threads = {{0, "app", activity, stack, 3}}}); }

    [[nodiscard]] std::string text(bool all = false) const { return stack_tree_text(trace, analysis, all); }

    Trace trace;
    Analysis analysis;
};

TEST_F(Tree, HasTheFewestRanksFirstAndAmongThoseFailures) {
    for (uint64_t rank = 0; rank < 3; ++rank) add_rank(stack_at(20, "VecDot", rank), Activity::computing);
    add_rank(stack_at(30, "take"), Activity::lock);
    add_rank({.failure = Failure{Failure::Cause::exception, 0, 0, "KeyError", "\x1b[2J\nmore", stack_at(40, "find")}});
    EXPECT_EQ(text(), R"(ranks 0-4
main.c:5 in main
+- rank 4
|  solver.c:40 in solve
|  find
|  => raised KeyError: \x1b[2J (node, pid 104)
+- rank 3
|  solver.c:30 in solve
|  take
|  => blocked on a lock (3 samples; node, pid 103)
`- ranks 0-2
   solver.c:20 in solve
   VecDot
   => computing (3 samples)
)");
    EXPECT_NE(text(true).find("poll+0x2 in libnet.so"), std::string::npos);
}

TEST_F(Tree, SortsWaitingRanksByTheirCallsAndNotByWhereTheySpin) {
    const StackId path = stack_at(20, "KSPSolve");
    const SiteId line = trace.stacks[path][2];
    const auto add_waiting = [&](const std::string& call, const char* caught_in, Activity activity, int signal) {
        add_rank(stack_at(20, caught_in), activity);
        trace.processes.back().ending = {EndKind::killed, signal};
        analysis.waits.back() = {.fate = Fate::killed,
                                 .blocked = true,
                                 .site = line,
                                 .stack = path,
                                 .text = call + at_path(trace, line, path)};
    };
    add_waiting("in Allreduce #7 on row", "KSPSolve", Activity::computing, SIGTERM);
    add_waiting("in Waitall", "sched_yield", Activity::computing, SIGTERM);
    add_waiting("in Allreduce #7 on row", "sched_yield", Activity::unknown, 0);
    add_waiting("in Allreduce #7 on row", "sched_yield", Activity::computing, SIGTERM);
    EXPECT_EQ(text(), R"(ranks 0-3
main.c:5 in main
solver.c:20 in solve
KSPSolve
+- rank 1
|  => in Waitall; killed by SIGTERM (3 samples; node, pid 101)
`- ranks 0,2-3
   => in Allreduce #7 on row; killed (3 samples)
)");
    EXPECT_NE(text(true).find("sched_yield"), std::string::npos);
}

TEST_F(Tree, ShowsNoSamplesThatACallHasOutdated) {
    add_rank({.time_ns = 10, .threads = {{0, "app", Activity::lock, stack_at(30, "take")}}}).calls.append(0, 20);
    trace.processes[0].ending = {EndKind::killed, 0};
    analysis.waits[0].fate = Fate::killed;
    EXPECT_EQ(text(), "rank 0\n=> no stack; killed (node, pid 100)\n");
}

TEST_F(Tree, StaysShortAt16384Ranks) {
    const StackId usual = stack_at(20, "VecDot");
    for (int32_t rank = 0; rank < 16384; ++rank) {
        if (rank == 9001) {
            add_rank({.failure = Failure{.what = "SIGSEGV", .stack = stack_at(7, "copy")}});
        } else {
            add_rank(rank % 16 == 3 ? stack_at(100 + rank, "work") : usual, Activity::computing);
        }
    }
    const std::string tree = text();
    EXPECT_LT(std::ranges::count(tree, '\n'), 100);
    EXPECT_LT(tree.size(), 4000);
    EXPECT_TRUE(tree.starts_with("ranks 0-16383 (16384)\nmain.c:5 in main\n+- rank 9001\n")) << tree;
    EXPECT_NE(tree.find("(15359)\n|  solver.c:20 in solve"), std::string::npos) << tree;
    EXPECT_NE(tree.find("at 1006 other places"), std::string::npos) << tree;
    EXPECT_EQ(nlohmann::json::parse(stacks_json(trace, analysis, false))["stacks"].size(), 1026);
}

}  // namespace
}  // namespace lockstep
