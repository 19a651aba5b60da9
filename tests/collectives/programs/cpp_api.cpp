// What only the C++ API has. Every rank runs every test; the operations themselves are in properties.py.
#include <gtest/gtest.h>

#include <lockstep/collectives.hpp>
#include <numeric>

namespace lc = lockstep::collectives;

namespace {

static_assert(!std::is_convertible_v<int, lc::Root>, "a root must say which numbering it is in");

int rank() { return lc::world().rank(); }

template <typename T>
std::vector<T> values_of(const lc::TensorView& view) {
    std::vector<T> values(view.elements());
    lc::copy(view, {values.data(), view.shape()});
    return values;
}

std::string error_of(const std::function<void()>& call) {
    try {
        call();
    } catch (const lc::Error& error) {
        return error.what();
    }
    return "no error";
}

TEST(TensorView, SlicesAndPermutesWithoutCopying) {
    std::vector<int> numbers(6);
    std::iota(numbers.begin(), numbers.end(), 0);
    const lc::TensorView view = lc::TensorView{numbers.data(), {2, 3}}.permuted({1, 0}).sliced(0, 2, 2, -2);
    EXPECT_EQ(values_of<int>(view), (std::vector{2, 5, 0, 3}));
    EXPECT_EQ(values_of<int>(view.dlpack()), (std::vector{2, 5, 0, 3}));
    EXPECT_EQ(error_of([&] { (void)view.sliced(1, 1, 2); }), "a slice leaves axis 1 of int32[2, 2]");
    EXPECT_EQ(error_of([&] { (void)view.permuted({1, 1}); }), "a permutation must name each axis of int32[2, 2] once");
    EXPECT_EQ(error_of([&] { lc::TensorView{numbers.data(), {2, -3}}; }), "no tensor can have the shape [2, -3]");
}

TEST(Group, NumbersRootsInEitherWay) {
    const lc::Group pair = lc::world().subgroup({2, 0});
    EXPECT_TRUE(pair.contains(lc::WorldRank{2}));
    EXPECT_FALSE(pair.contains(lc::WorldRank{1}));
    EXPECT_EQ(lc::comm_of(pair) == MPI_COMM_NULL, rank() == 1);
    EXPECT_EQ(lc::agree(pair, rank(), lc::GroupRank{0}), rank() == 1 ? 1 : 2);
    EXPECT_EQ(lc::agree(pair, rank(), lc::WorldRank{0}), rank() == 1 ? 1 : 0);
    if (rank() == 1) return;
    EXPECT_EQ(error_of([&] { (void)lc::agree(pair, 0, lc::WorldRank{1}); }),
              "ranks 2,0: agree: the root is world rank 1, but the group holds world ranks 2,0");
}

TEST(Group, SaysSoWhenItsCommunicatorIsGone) {
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    const lc::Group group = lc::group_of(comm);
    std::vector<int> values(3, rank());
    EXPECT_EQ(values_of<int>(lc::all_to_all(group, values)), (std::vector{0, 1, 2}));
    MPI_Comm_free(&comm);
    EXPECT_EQ(error_of([&] { lc::all_reduce(group, values); }),
              "the group's communicator was freed, or MPI is finalised");
    EXPECT_FALSE(lc::group_of(MPI_COMM_NULL).is_member());
}

TEST(Operations, LeaveTheProgramsOwnMessagesAlone) {
    int received = -1;
    MPI_Request wildcard = MPI_REQUEST_NULL;
    MPI_Irecv(&received, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &wildcard);
    const std::vector<int> values(3, rank());
    EXPECT_EQ(lc::all_to_all(lc::world(), values).lengths, (std::vector<int64_t>{1, 1, 1}));
    const int sent = 42;
    MPI_Send(&sent, 1, MPI_INT, rank(), 0, MPI_COMM_WORLD);
    MPI_Wait(&wildcard, MPI_STATUS_IGNORE);
    EXPECT_EQ(received, 42);
}

TEST(Operations, RefuseToWriteConstantData) {
    std::vector<int> values{1};
    const lc::TensorView view = rank() == 2 ? lc::TensorView{std::as_const(values)} : lc::TensorView{values};
    EXPECT_EQ(error_of([&] { lc::all_reduce(lc::world(), view); }), "rank 2: all_reduce: the tensor is read-only");
    EXPECT_EQ(values[0], 1);
}

TEST(Operations, TakeAnOutputThatOverlapsTheInput) {
    std::vector<int64_t> numbers(100);
    std::iota(numbers.begin(), numbers.end(), 0);
    const lc::TensorView all{numbers};
    lc::all_reduce(lc::world(), all.sliced(0, 0, 99), all.sliced(0, 1, 99), lc::ReduceOp::sum, {.chunk_bytes = 64});
    for (int index = 1; index < 100; ++index) EXPECT_EQ(numbers[index], 3 * (index - 1));
}

TEST(Shuffle, MovesEveryRowEverywhereEquallyOften) {
    constexpr int seeds = 5000;
    int counts[5][5] = {};
    for (int seed = 0; seed < seeds; ++seed) {
        for (int row = 0; row < 5; ++row) ++counts[row][lc::shuffle_source(seed, 5, row)];
    }
    // The standard deviation is 28.
    for (const auto& row : counts) {
        for (const int count : row) EXPECT_NEAR(count, seeds / 5.0, 120);
    }
}

TEST(Gpu, FailsOnEveryRankWhereThereIsNoSuchDevice) {
    float value = 1;
    const lc::TensorView view{&value, {1}, {}, rank() == 1 ? lc::cuda(9999) : lc::cpu};
    EXPECT_EQ(error_of([&] { lc::all_reduce(lc::world(), view); }).substr(0, 20), "rank 1: all_reduce: ");
}

}  // namespace

int main(int argc, char** argv) {
    const std::string too_early = error_of([] { (void)lc::world(); });
    MPI_Init(&argc, &argv);
    testing::InitGoogleTest(&argc, argv);
    const int failed = RUN_ALL_TESTS();
    // It outlives MPI_Finalize.
    const lc::Group late = lc::world().subgroup({0, 1});
    MPI_Finalize();
    return failed != 0 || too_early != "MPI is not initialised, or is already finalised";
}
