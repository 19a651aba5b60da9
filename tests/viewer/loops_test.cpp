#include "viewer/state/loops.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cctype>
#include <random>
#include <string>

#include "analysis/suppression.hpp"
#include "viewer/generated_run.hpp"
#include "viewer/state/call_text.hpp"
#include "viewer/state/loop_layout.hpp"
#include "viewer/state/suppressing.hpp"

namespace lockstep::viewer {
namespace {

// A capital begins a step, and "!" must stay in sight.
std::vector<Symbol> symbols_of(const std::string& calls) {
    std::vector<Symbol> symbols;
    for (const char call : calls)
        symbols.push_back(call == '!' ? unrepeatable : std::tolower(call) * 4 + (std::isupper(call) != 0 ? 3 : 2));
    return symbols;
}

std::vector<Loop> loops_in(const std::string& calls) { return find_loops(symbols_of(calls)); }

// One library's function makes the calls p, q and r, and another's u and v.
std::vector<Loop> loops_with_libraries_in(const std::string& calls) {
    std::string places = calls;
    for (char& place : places) place = place == 'q' || place == 'r' ? 'p' : place == 'v' ? 'u' : place;
    return find_loops(symbols_of(calls), symbols_of(places));
}

bool nest_properly(const std::vector<Loop>& loops) {
    for (auto outer = loops.begin(); outer != loops.end(); ++outer) {
        const auto is_after_or_inside = [&](const Loop& later) {
            return later.first >= outer->end || (later.end <= outer->end && later.level < outer->level);
        };
        if (!std::all_of(outer + 1, loops.end(), is_after_or_inside)) return false;
    }
    return true;
}

// "1-13x4"
std::string text_of(const std::vector<Loop>& loops) {
    std::string text;
    for (const Loop& loop : loops)
        text += std::to_string(loop.first) + "-" + std::to_string(loop.end) + "x" + std::to_string(loop.repeats) + " ";
    return text;
}

TEST(Loops, FoldUnlessTheyAreShort) {
    EXPECT_EQ(text_of(loops_in("xabcabcabcabcy")), "1-13x4 ");
    EXPECT_EQ(text_of(loops_in("xabcdabcdyaaaaaz")), "");
}

TEST(Loops, LeaveTheRepeatBeforeAFaultOrTheEndInSight) {
    EXPECT_EQ(text_of(loops_in("abababab!abababab")), "0-6x3 9-15x3 ");
    EXPECT_EQ(text_of(loops_in("a!a!a!a!a!a!a!a!")), "");
}

TEST(Loops, InnerOnesMayVaryInLength) {
    EXPECT_EQ(text_of(loops_in("nabababnababnababababx")), "0-21x3 1-7x3 13-21x4 ");
    EXPECT_EQ(text_of(loops_in("ndnddndddx")), "0-9x3 ");
}

TEST(Loops, BeginWhereStepsDo) { EXPECT_EQ(text_of(loops_in("xbcAbcAbcAbcy")), "3-12x3 "); }

TEST(Loops, AreFoundWhateverTheirBodyAndNestProperly) {
    std::mt19937 random{11};
    for (int round = 0; round < 200; ++round) {
        std::string body = "Z";
        for (size_t length = 1 + random() % 300; length > 0; --length) body += static_cast<char>('a' + random() % 4);
        const uint32_t repeats = 3 + random() % 9;
        std::string calls = "x";
        for (uint32_t repeat = 0; repeat < repeats; ++repeat) calls += body;
        const std::vector<Loop> loops = loops_in(calls + "y");
        ASSERT_EQ(text_of({loops.at(0)}), text_of({{1, static_cast<uint32_t>(calls.size()), repeats}})) << body;
        ASSERT_TRUE(nest_properly(loops)) << body;
    }
}

TEST(Loops, ALibrarysDifferentCallsForOneLineAreOneBlock) {
    EXPECT_EQ(text_of(loops_with_libraries_in("xpqrrrrrrquvy")), "1-10x1 3-9x6 10-12x1 ");
    EXPECT_EQ(text_of(loops_with_libraries_in("xpppppppy")), "1-8x7 ");
    EXPECT_EQ(text_of(loops_with_libraries_in("pqapqrapax")), "0-9x3 0-2x1 3-6x1 ");
    EXPECT_EQ(text_of(loops_with_libraries_in("pqr!pqr")), "0-2x1 4-6x1 ");
}

TEST(Loops, NestProperlyWithLibrariesAndHideNoFault) {
    std::mt19937 random{12};
    for (int round = 0; round < 100; ++round) {
        std::string calls;
        while (calls.size() < 400) {
            std::string body;
            for (size_t length = 1 + random() % 5; length > 0; --length) body += "ppqqruvab!"[random() % 10];
            for (size_t repeats = 1 + random() % 6; repeats > 0; --repeats) calls += body;
        }
        const std::vector<Loop> loops = loops_with_libraries_in(calls);
        ASSERT_TRUE(!loops.empty() && nest_properly(loops)) << calls;
        for (const Loop& loop : loops) ASSERT_GE(calls.find('!', loop.first), loop.end) << calls;
    }
}

TEST(LoopLayout, GivesEveryColumnAPositionAndOpensAroundOne) {
    const CheckedRun checked{generated_run(4, 100)};
    const viewer::Run run{checked.verdict(), checked.verdict()};
    const Sheet sheet{run, {}};
    LoopLayout layout;
    layout.lay_out(sheet.landmarks, {});
    ASSERT_EQ(sheet.marked_columns, std::vector<uint32_t>{72});
    EXPECT_LT(layout.size(), 20U);
    EXPECT_EQ(layout.block_at(layout.position_of(72)), nullptr);
    for (uint32_t column = 0; column < 100; ++column) {
        const uint32_t position = layout.position_of(column);
        EXPECT_TRUE(layout.column_at(position) <= column && column < layout.column_at(position + 1)) << column;
    }
    layout.open_around(33);
    EXPECT_EQ(layout.position_of(33), 33U);
    EXPECT_NE(layout.block_at(layout.position_of(80)), nullptr);
}

TEST(CallText, NamesTheModuleAndShortensOnlyMadeUpCommunicators) {
    Trace trace = generated_run(1, 5);
    EXPECT_EQ(caption_of(trace, {0, 0}), "");
    EXPECT_EQ(caption_of(trace, {0, 1}), "100%s%n ##gather");
    trace.fingerprints[trace.context({0, 1}).fingerprint].subject = std::make_shared<Subject>(Subject{"layers.1"});
    EXPECT_EQ(caption_of(trace, {0, 1}), "layers.1");

    const auto name = [&](const char* given, const char* description, SiteId site) {
        trace.comms[1] = {.name = given, .description = description, .site = site};
        return short_comm_name(trace, 1);
    };
    EXPECT_EQ(name("pg_1", "mesh_tp", 0), "mesh_tp");
    EXPECT_EQ(name("MPI_COMM_WORLD/dup3/split1@2", "", 0), "comm of train.cpp:10");
    EXPECT_EQ(name("MPI_COMM_WORLD/dup3/split1@2", "", no_id), "split1@2");
    EXPECT_EQ(name("dup-3fa9c1", "", 0), "comm of train.cpp:10");
    EXPECT_EQ(name("row 7", "", 0), "row 7");
}

TEST(Suppressing, TheProposedRuleSparesAnotherFailureBelowTheSameLine) {
    Trace trace;
    trace.sites = {{.file = "/src/app.c", .line = 56},
                   {.function = "Abort", .module = "libsolver.so", .role = FrameRole::inner},
                   {.file = "/src/app.c", .line = 16},
                   {.file = "/src/main.c", .line = 3}};
    const Finding aborted{.id = 1, .kind = Kind::rank_failed, .groups = {{.stack = {1, 0, 3}}}, .site = 0};
    const Finding crashed{.id = 2, .kind = Kind::rank_failed, .groups = {{.stack = {2, 0, 3}}}, .site = 2};
    const std::string rule = rule_against(trace, aborted);
    EXPECT_EQ(rule, "rank_failed file=/src/app.c:56 function=Abort file=main.c:3");
    Suppressions rules;
    rules.add(rule, "rule");
    const Analysis left = rules.applied_to(trace, {.findings = {aborted, crashed}});
    ASSERT_EQ(left.findings.size(), 1);
    EXPECT_EQ(left.findings[0].id, 2);
}

TEST(Cause, IsTheNextFindingWhenTheFirstIsSuppressed) {
    auto verdict = std::make_shared<Excerpt>(*CheckedRun{generated_run(4, 100, true)}.verdict());
    verdict->analysis.findings.erase(verdict->analysis.findings.begin());
    const viewer::Run run{verdict, verdict};
    ASSERT_NE(run.gravest(), nullptr);
    EXPECT_EQ(run.gravest()->id, 2);
}

}  // namespace
}  // namespace lockstep::viewer
