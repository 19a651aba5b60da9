#include <gtest/gtest.h>

#include <random>

#include "model/text.hpp"
#include "rules/calls.hpp"
#include "rules/compare.hpp"
#include "rules/guard_digest.hpp"

namespace lockstep::test {
namespace {

struct Outcome {
    std::string verdict = "fine";  // "error count_mismatch 2"
    std::string message;
};

bool digests_agree(const Meeting& meeting) {
    uint64_t sum = 0;
    for (int32_t member = 0; member < meeting.size(); ++member) {
        const std::optional<uint64_t> share = agreement_digest(*meeting.members[member].call, meeting.seat(member));
        if (!share) return false;
        sum += *share;
    }
    return sum == 0;
}

// Also holds the guard to its promise: it suspects every error. And no digest may clear a call with a fault.
Outcome judge(const std::vector<Fingerprint>& calls, int32_t first_group_size = 0,
              const std::vector<Neighbors>& neighbors = {}) {
    std::vector<Participant> members;
    for (size_t rank = 0; rank < calls.size(); ++rank) {
        members.push_back({&calls[rank], neighbors.empty() ? nullptr : &neighbors[rank], static_cast<int32_t>(rank)});
    }
    const Meeting meeting{members, first_group_size, !neighbors.empty()};
    const std::vector<Fault> faults = compare_calls(meeting);
    if (faults.empty()) return {};
    uint64_t digest = 0;
    for (int32_t member = 0; member < meeting.size(); ++member)
        digest += guard_digest(calls[member], meeting.seat(member));
    const Fault& fault = faults.front();
    EXPECT_TRUE(digest != 0 || fault.severity != Severity::error) << fault.message;
    EXPECT_FALSE(digests_agree(meeting)) << fault.message;
    return {std::string{severity_name(fault.severity)} + " " + std::string{kind_name(fault.kind)} + " " +
                rank_ranges(fault.suspects),
            fault.message};
}

std::string verdict(const std::vector<Fingerprint>& calls, int32_t first_group_size = 0) {
    return judge(calls, first_group_size).verdict;
}

// Three ranks make the usual call, and rank 2 the odd one.
std::string odd_one(const Fingerprint& usual, const Fingerprint& odd) { return verdict({usual, usual, odd, usual}); }

Buffer pairs(int64_t count) {
    return {.count = count,
            .type = make_datatype(
                {.combiner = Combiner::contiguous, .count = 2, .children = {basic_datatype(Dtype::float32)}})};
}

TEST(Rules, TheMajorityIsTheReference) {
    EXPECT_EQ(odd_one(allreduce(items(100)), allreduce(items(77))), "error count_mismatch 2");
    EXPECT_EQ(odd_one(allreduce(items(1)), allreduce(items(1, Dtype::int32))), "error dtype_mismatch 2");
    EXPECT_EQ(odd_one(allreduce(items(1)), allreduce(items(1), ReduceOp::max)), "error reduce_op_mismatch 2");
    EXPECT_EQ(odd_one(bcast(items(1)), bcast(items(1), 2)), "error root_mismatch 2");
    EXPECT_EQ(odd_one(bcast(items(1)), allreduce(items(1))), "error op_mismatch 2");
    EXPECT_EQ(odd_one(allreduce(items(1)), allreduce(items(1))), "fine");
}

TEST(Rules, OnATieEveryRankIsASuspect) {
    EXPECT_EQ(verdict({bcast(items(1)), bcast(items(2))}), "error count_mismatch 0-1");
}

TEST(Rules, NonblockingNeverMatchesBlockingUnderMpi) {
    Fingerprint usual = bcast(items(1)), early = usual;
    early.form = Form::nonblocking;
    EXPECT_EQ(odd_one(usual, early), "error op_mismatch 2");
    usual.api = early.api = Api::torch;
    EXPECT_EQ(odd_one(usual, early), "fine");
}

TEST(Rules, DataMatchesBySignature) {
    EXPECT_EQ(odd_one(bcast(items(4)), bcast(pairs(2))), "fine");
    EXPECT_EQ(odd_one(bcast(items(0)), bcast(items(0, Dtype::int8))), "fine");
    EXPECT_EQ(odd_one(bcast(items(4)), bcast(items(16, Dtype::packed))), "fine");
    EXPECT_EQ(odd_one(bcast(items(4)), bcast(items(12, Dtype::packed))), "error count_mismatch 2");
    EXPECT_EQ(odd_one(bcast(items(4)), bcast(items(16, Dtype::byte))), "warning dtype_mismatch 2");
    EXPECT_EQ(verdict({bcast(items(16, Dtype::packed)), bcast(items(4)), bcast(items(4, Dtype::int32))}),
              "error dtype_mismatch 2");
}

TEST(Rules, InPlaceIsForAllOrForTheRoot) {
    Fingerprint two_buffers = exchange(Op::allreduce, items(1), items(1));
    two_buffers.reduce_op = ReduceOp::sum;
    EXPECT_EQ(odd_one(two_buffers, allreduce(items(1))), "error in_place_mismatch 2");
    Fingerprint in_place = exchange(Op::gather, std::nullopt, items(1), 0);
    in_place.in_place = true;
    EXPECT_EQ(verdict({in_place, exchange(Op::gather, items(1), std::nullopt, 0)}), "fine");
    EXPECT_EQ(verdict({in_place, in_place}), "error in_place_mismatch 1");
}

TEST(Rules, AGatherRootThatExpectsTheTotalIsTheSuspect) {
    const Fingerprint sender = exchange(Op::gather, items(2), std::nullopt, 0);
    const Outcome outcome = judge({exchange(Op::gather, items(2), items(6), 0), sender, sender});
    EXPECT_EQ(outcome.verdict, "error count_mismatch 0");
    EXPECT_EQ(outcome.message, "Rank 0 expected 6 float32 from each sender; ranks 0-2 passed 2 float32.");
}

TEST(Rules, CountVectorsAreComparedPairByPair) {
    const auto rank = [](const std::vector<int64_t>& sent, const std::vector<int64_t>& expected) {
        return exchange(Op::alltoallv, blocks(sent), blocks(expected));
    };
    EXPECT_EQ(verdict({rank({1, 2, 3}, {1, 4, 7}), rank({4, 5, 6}, {2, 5, 8}), rank({7, 8, 9}, {3, 6, 9})}), "fine");
    const Outcome outcome = judge({rank({1, 2, 3}, {1, 4, 7}), rank({4, 5, 5}, {2, 5, 8}), rank({7, 8, 9}, {3, 6, 9})});
    EXPECT_EQ(outcome.verdict, "error count_mismatch 1-2");
    EXPECT_EQ(outcome.message, "Rank 1 sends 5 float32 to rank 2, which expects 6 float32.");
    EXPECT_EQ(verdict({rank({1, 2, 3}, {1, 4, 7}), rank({5, 5, 5}, {2, 5, 8}), rank({7, 8, 9}, {3, 6, 9})}),
              "error count_mismatch 1");
}

TEST(Rules, InAllgathervTheOthersSettleWhoIsWrong) {
    const auto rank = [](int64_t sent, const std::vector<int64_t>& expected) {
        return exchange(Op::allgatherv, items(sent), blocks(expected));
    };
    EXPECT_EQ(verdict({rank(1, {1, 2, 3}), rank(2, {1, 2, 3}), rank(4, {1, 2, 3})}), "error count_mismatch 2");
    EXPECT_EQ(verdict({rank(1, {1, 2, 4}), rank(2, {1, 2, 3}), rank(3, {1, 2, 3})}), "error count_mismatch 0");
}

TEST(Rules, NeighborsOnARingOfTwoMatchByDirection) {
    const std::vector<Neighbors> ring{{{1, 1}, {1, 1}}, {{0, 0}, {0, 0}}};
    const Fingerprint right = exchange(Op::neighbor_alltoallv, blocks({1, 2}), blocks({2, 1}));
    const Fingerprint wrong = exchange(Op::neighbor_alltoallv, blocks({1, 2}), blocks({1, 2}));
    EXPECT_EQ(judge({right, right}, 0, ring).verdict, "fine");
    EXPECT_EQ(judge({wrong, wrong}, 0, ring).verdict, "error count_mismatch 0-1");
}

TEST(Rules, TwoGroupsMaySendDifferentAmountsAndSpellTheRootDifferently) {
    const Fingerprint left = exchange(Op::allgather, items(1), items(5)),
                      right = exchange(Op::allgather, items(5), items(1));
    EXPECT_EQ(verdict({left, left, right}, 2), "fine");
    EXPECT_EQ(verdict({left, right, right}, 2), "error count_mismatch 1");
    const Fingerprint bystander{.op = Op::bcast, .root = root_is_groupmate};
    EXPECT_EQ(verdict({bystander, bcast(items(1), root_is_here), bcast(items(1), 1)}, 2), "fine");
    EXPECT_EQ(verdict({bystander, bystander, bcast(items(1), 1)}, 2), "error root_mismatch 1");
}

TEST(Rules, SomeArgumentsAreWrongWhateverTheOthersDo) {
    EXPECT_EQ(verdict({bcast(items(1), 1)}), "error invalid_argument 0");
    EXPECT_EQ(verdict({bcast(items(-1))}), "error invalid_argument 0");
    EXPECT_EQ(verdict({bcast(items(-2'000'000'000))}), "error count_overflow 0");
    EXPECT_EQ(verdict({allreduce(pairs(1))}), "error op_on_derived_type 0");
    EXPECT_EQ(verdict({allreduce(pairs(1), ReduceOp::user)}), "fine");
}

TEST(Rules, DisplacementsMayBeNegativeButMustNotWrapOrOverlap) {
    const auto gather = [](const std::vector<int64_t>& displacements) {
        return verdict({exchange(Op::gatherv, items(4), blocks({4, 4}, displacements), 0),
                        exchange(Op::gatherv, items(4), std::nullopt, 0)});
    };
    EXPECT_EQ(gather({0, -4}), "fine");
    EXPECT_EQ(gather({1'600'000'000, -1'894'967'296}), "error count_overflow 0");
    EXPECT_EQ(gather({3, 0}), "error buffer_overlap 0");
}

TEST(Rules, KnownShapesAreCompared) {
    EXPECT_EQ(odd_one(allreduce(array({100, 1})), allreduce(array({77, 1}))), "error shape_mismatch 2");
    EXPECT_EQ(odd_one(allreduce(array({2, 3})), allreduce(array({3, 2}))), "warning shape_mismatch 2");
    EXPECT_EQ(odd_one(allreduce(array({2, 3, 4})), allreduce(array({24}))), "fine");
    EXPECT_EQ(odd_one(allreduce(array({2, 3, 4})), allreduce(array({6, 4}))), "fine");
    EXPECT_EQ(odd_one(allreduce(array({2})), allreduce(array({2}, {}, Memory::cuda))), "warning device_mismatch 2");
}

TEST(Rules, LayoutsMustAgreeBetweenRanksAndBetweenInputAndOutput) {
    const Buffer by_rows = array({2, 3}), by_columns = array({2, 3}, {1, 2});
    EXPECT_EQ(odd_one(allreduce(by_rows), allreduce(by_columns)), "error layout_mismatch 2");
    EXPECT_EQ(odd_one(allreduce(by_columns), allreduce(by_columns)), "fine");
    EXPECT_EQ(verdict({exchange(Op::allreduce, by_columns, by_rows)}), "error layout_mismatch 0");
    EXPECT_EQ(verdict({exchange(Op::allreduce, by_columns, array({6}))}), "fine");
}

TEST(Rules, PaddingExcusesLengthsButNotTypes) {
    const auto padded = [](const Buffer& data) {
        Fingerprint call = allreduce(data);
        call.repair = "pad";
        return call;
    };
    EXPECT_EQ(odd_one(padded(items(100)), padded(items(77))), "fine");
    EXPECT_EQ(odd_one(padded(items(100)), padded(items(77, Dtype::int32))), "error dtype_mismatch 2");
}

// Columns that are right but for one or two changes, each to some of the members.
TEST(Digests, ClearNoColumnWithAFault) {
    using Change = void (*)(Fingerprint&);
    const Change changes[] = {
        [](Fingerprint& call) {
            call.send = array({3, 2});
        },
        [](Fingerprint& call) { call.send = array({6}); },
        [](Fingerprint& call) {
            call.send = array({2, 3}, {1, 2});
        },
        [](Fingerprint& call) {
            call.send = array({2, 3}, {}, Memory::cuda);
        },
        [](Fingerprint& call) { call.send = items(6); },
        [](Fingerprint& call) { call.send = items(0); },
        [](Fingerprint& call) { call.send = items(24, Dtype::byte); },
        [](Fingerprint& call) { call.send = pairs(3); },
        [](Fingerprint& call) { call.send.reset(); },
        [](Fingerprint& call) { call.recv = items(5); },
        [](Fingerprint& call) {
            call.send = array({2, 3});
            call.send->tensor = std::make_shared<Tensor>(Tensor{{2, 3}, {}, Dtype::int32});
        },
        [](Fingerprint& call) { call.in_place = !call.in_place; },
        [](Fingerprint& call) { call.root = call.root == no_root ? no_root : 1; },
        [](Fingerprint& call) { call.form = Form::nonblocking; },
        [](Fingerprint& call) { call.api = Api::torch; },
        [](Fingerprint& call) { call.api = Api::horovod; },
        [](Fingerprint& call) { call.ragged = true; },
        [](Fingerprint& call) { call.aliased = true; },
        [](Fingerprint& call) { call.settings = "dims=2x2"; },
        [](Fingerprint& call) {
            call.subject = std::make_shared<Subject>(Subject{"one", "weights", {}, 1});
        },
        [](Fingerprint& call) {
            call.subject = std::make_shared<Subject>(Subject{"two", "weights", {}, 1});
        },
    };
    const Buffer data = array({2, 3});
    const Fingerprint usual[] = {allreduce(data),
                                 bcast(data),
                                 exchange(Op::allgather, data, items(6)),
                                 exchange(Op::alltoall, data, items(6)),
                                 exchange(Op::gather, data, items(6), 0),
                                 exchange(Op::scatter, data, items(6), 0)};
    std::mt19937 random{1};
    int cleared = 0, faulty = 0;
    for (int trial = 0; trial < 20'000; ++trial) {
        std::vector<Fingerprint> calls(3, usual[random() % std::size(usual)]);
        for (int left = 1 + static_cast<int>(random() % 3); left > 0; --left) {
            const Change change = changes[random() % std::size(changes)];
            const bool everywhere = random() % 2 == 0;
            for (Fingerprint& call : calls) {
                if (everywhere || random() % 2 == 0) change(call);
            }
        }
        const Participant members[] = {{calls.data(), nullptr, 0}, {&calls[1], nullptr, 1}, {&calls[2], nullptr, 2}};
        const std::vector<Fault> faults = compare_calls({members});
        const bool agree = digests_agree({members});
        ASSERT_TRUE(!agree || faults.empty()) << "trial " << trial << ": " << faults.front().message;
        cleared += agree ? 1 : 0;
        faulty += faults.empty() ? 0 : 1;
    }
    EXPECT_GT(cleared, 4000);
    EXPECT_GT(faulty, 4000);
}

TEST(Guard, SharesOfCorrectCallsSumToZero) {
    const std::vector<Fingerprint> calls{exchange(Op::gatherv, items(2), blocks({2, 0, 4}), 0),
                                         exchange(Op::gatherv, items(0), std::nullopt, 0),
                                         exchange(Op::gatherv, pairs(2), std::nullopt, 0)};
    uint64_t sum = 0;
    for (int32_t member = 0; member < 3; ++member) sum += guard_digest(calls[member], {member, 3});
    EXPECT_EQ(sum, 0U);
}

}  // namespace
}  // namespace lockstep::test
