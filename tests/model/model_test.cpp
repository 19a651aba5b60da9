#include <gtest/gtest.h>

#include <random>
#include <set>

#include "model/call_log.hpp"
#include "model/error.hpp"
#include "model/number_set.hpp"
#include "model/text.hpp"

namespace lockstep {
namespace {

TEST(Signature, DependsOnlyOnTheSequenceOfElements) {
    const Signature integer = Signature::of(Dtype::int32);
    const Signature real = Signature::of(Dtype::float32);
    EXPECT_EQ(integer.times(6), integer.times(2).times(3));
    EXPECT_EQ(integer.times(3), integer.followed_by(integer.times(2)));
    EXPECT_EQ(integer.followed_by(real).times(2), integer.followed_by(real.followed_by(integer)).followed_by(real));
    EXPECT_EQ(integer.times(0), real.times(0));
    EXPECT_NE(integer.followed_by(real), real.followed_by(integer));
    EXPECT_NE(integer.times(4), real.times(4));
}

TEST(Datatype, AVectorHasItsShapeAndVisitsItsBlocks) {
    const DatatypePtr vector = make_datatype({.combiner = Combiner::vector,
                                              .count = 3,
                                              .stride = 16,
                                              .lengths = {2},
                                              .children = {basic_datatype(Dtype::int32)}});
    EXPECT_EQ(vector->signature, Signature::of(Dtype::int32).times(6));
    EXPECT_EQ(shape_of(*vector, 1), (std::vector<int64_t>{3, 2}));
    EXPECT_EQ(vector->bounds.extent, 40);
    EXPECT_FALSE(vector->dense);
    std::vector<int64_t> offsets;
    for_each_run(*vector, 1, [&](int64_t offset, Dtype, int64_t) { offsets.push_back(offset); });
    EXPECT_EQ(offsets, (std::vector<int64_t>{0, 16, 32}));
}

TEST(Datatype, ADescriptionThatContradictsItselfIsRefused) {
    EXPECT_THROW(std::ignore = make_datatype({.combiner = Combiner::vector, .count = 3}), Error);
}

TEST(PeerBlocks, GivesBackWhatWasPutIn) {
    std::mt19937 random{1};
    std::vector<PeerBlock> plain;
    PeerBlocks blocks;
    for (int64_t displacement = 0; plain.size() < 500; displacement += static_cast<int64_t>(random() % 2) + 1) {
        blocks.append(plain.emplace_back(PeerBlock{static_cast<int64_t>(random() % 3), displacement}));
    }
    for (int32_t peer = 0; peer < blocks.peers(); ++peer) {
        EXPECT_EQ(blocks.at(peer).count, plain[peer].count);
        EXPECT_EQ(blocks.at(peer).displacement, plain[peer].count == 0 ? 0 : plain[peer].displacement);
    }
}

TEST(PeerBlocks, RepeatingCountsTakeOneRun) {
    PeerBlocks blocks;
    for (int64_t peer = 0; peer < 10'000; ++peer) blocks.append({4, 4 * peer});
    EXPECT_EQ(blocks.runs().size(), 1U);
    EXPECT_EQ(blocks.total_count(), 40'000);
}

TEST(CallLog, KeepsDurationsOfAnyLength) {
    CallLog log;
    for (int call = 0; call < 3; ++call) log.append(0, 100);
    log.set_exit(0, 150);
    log.set_exit(1, 3'600'000'000'000);
    EXPECT_EQ(log.exit_ns(0), 150);
    EXPECT_EQ(log.exit_ns(1), 3'600'000'000'000);
    EXPECT_EQ(log.exit_ns(2), std::nullopt);
}

TEST(Lane, NumbersMayHaveHoles) {
    Lane lane;
    lane.append(0, 5);
    lane.append(2, 6);
    lane.append(3, 9);
    EXPECT_EQ(lane.seq_at(2), 9);
    EXPECT_EQ(lane.position_of_seq(6), 1U);
    EXPECT_EQ(lane.position_of_seq(7), std::nullopt);
    EXPECT_EQ(lane.position_of_call(1), std::nullopt);
}

TEST(Collectives, NamesFollowMpi) {
    EXPECT_EQ(display_name(Op::allreduce, Form::nonblocking), "Iallreduce");
    EXPECT_EQ(display_name(Op::comm_dup, Form::nonblocking), "Comm_idup");
    EXPECT_EQ(op_name(Op::bcast, Form::persistent_init), "bcast_init");
    EXPECT_EQ(op_named("Reduce_Scatter"), Op::reduce_scatter);
}

TEST(Collectives, RootOnlyArgumentsMeanNothingElsewhere) {
    EXPECT_EQ(significant_sides(Op::gatherv, Role::peer, false), (Sides{.send = true}));
    EXPECT_EQ(significant_sides(Op::gatherv, Role::root, true), (Sides{.recv = true}));
    EXPECT_EQ(significant_sides(Op::scatter, Role::root, true), (Sides{.send = true}));
    EXPECT_EQ(significant_sides(Op::bcast, Role::bystander, false), Sides{});
}

TEST(Text, RanksReadAsRanges) {
    EXPECT_EQ(ranks_text(std::vector{0, 1, 3}), "ranks 0-1,3");
    EXPECT_EQ(ranks_text(std::vector{2}), "rank 2");
    EXPECT_EQ(rank_ranges(std::vector{0, 2, 4, 6}, 2), "0,2 and 2 more");
}

TEST(Text, UsersTextCannotControlATerminalOrAShell) {
    EXPECT_EQ(printable("größe\033[2J\xff\xc2\x9b"), "größe\\x1b[2J\\xff\\xc2\\x9b");
    EXPECT_EQ(shell_quoted("it's $HOME"), "'it'\\''s $HOME'");
    EXPECT_EQ(shell_quoted("job.db"), "job.db");
}

TEST(NumberSet, BehavesLikeASetOfItsNumbers) {
    constexpr int64_t end = 40;
    std::mt19937 random{1};
    for (int round = 0; round < 200; ++round) {
        NumberSet sets[2];
        std::set<int64_t> plain[2];
        for (int64_t number = 0; number < end; ++number) {
            for (const int side : {0, 1}) {
                if (random() % 3 == 0) continue;
                sets[side].add(number);
                plain[side].insert(number);
            }
        }
        for (int64_t number = 0, below = 0; number <= end; below += plain[0].contains(number++)) {
            const bool left = plain[0].contains(number), right = plain[1].contains(number);
            EXPECT_EQ((sets[0] | sets[1]).contains(number), left || right);
            EXPECT_EQ((sets[0] - sets[1]).contains(number), left && !right);
            EXPECT_EQ((sets[0] & sets[1]).contains(number), left && right);
            EXPECT_EQ(sets[0].count_below(number), below);
            EXPECT_EQ(below < sets[0].size() && sets[0].at(below) == number, left);
        }
    }
}

}  // namespace
}  // namespace lockstep
