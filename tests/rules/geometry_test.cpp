#include "rules/geometry.hpp"

#include <gtest/gtest.h>

#include <tuple>

#include "rules/calls.hpp"
#include "rules/transfers.hpp"

namespace lockstep::test {
namespace {

struct Shape {
    int32_t size = 1;
    int32_t first_group_size = 0;
    std::vector<Neighbors> neighbors;
    bool cartesian = false;

    [[nodiscard]] Seat seat(int32_t member) const {
        return {member, size, first_group_size, neighbors.empty() ? nullptr : &neighbors[member], cartesian};
    }
};

Shape two_against_three() { return {5, 2}; }
// Both neighbours of a rank are the other rank.
Shape ring_of_two() { return {2, 0, {{{1, 1}, {1, 1}}, {{0, 0}, {0, 0}}}, true}; }
Shape open_line() { return {2, 0, {{{-1, 1}, {-1, 1}}, {{0, -1}, {0, -1}}}, true}; }
// Rank 0 sends to rank 1 twice and to itself, and rank 2 sends to rank 1.
Shape graph() { return {3, 0, {{{0}, {1, 0, 1}}, {{0, 2, 0}, {}}, {{}, {1}}}}; }

using Pair = std::pair<int32_t, int32_t>;

Pair partners(Op op, int32_t root, Side side, const Seat& seat) {
    const Partners found = partners_of({.op = op, .root = root}, side, seat);
    return found.count == 0 ? Pair{} : Pair{found.first, found.count};
}

Pair sender(Op op, int32_t root, const Shape& shape, int32_t member, int32_t block) {
    const Sender found = sender_of({.op = op, .root = root}, shape.seat(member), block, shape.neighbors);
    return {found.member, found.block};
}

TEST(Geometry, RolesFollowTheRootArgument) {
    const auto role = [](Op op, int32_t root, const Seat& seat) { return role_of({.op = op, .root = root}, seat); };
    EXPECT_EQ(role(Op::gather, 2, {2, 4}), Role::root);
    EXPECT_EQ(role(Op::gather, 1, {2, 4}), Role::peer);
    EXPECT_EQ(role(Op::allgather, 2, {2, 4}), Role::peer);
    EXPECT_EQ(role(Op::gather, root_is_here, {2, 4}), Role::peer);
    const Seat inter = two_against_three().seat(1);
    EXPECT_EQ(role(Op::gather, root_is_here, inter), Role::intercomm_root);
    EXPECT_EQ(role(Op::gather, root_is_groupmate, inter), Role::bystander);
    EXPECT_EQ(role(Op::gather, 1, inter), Role::peer);
}

TEST(Geometry, CountsTheBlocksOfEachSide) {
    const Shape inter = two_against_three(), edges = graph();
    const std::tuple<Op, Seat, Pair> cases[] = {
        {Op::bcast, {0, 4}, {1, 1}},
        {Op::allreduce, {0, 4}, {1, 1}},
        {Op::gatherv, {0, 4}, {1, 4}},
        {Op::scatter, {0, 4}, {4, 1}},
        {Op::reduce_scatter, {0, 4}, {4, 1}},
        {Op::allgather, inter.seat(0), {1, 3}},
        {Op::alltoallw, inter.seat(4), {2, 2}},
        {Op::reduce_scatter, inter.seat(0), {2, 1}},
        {Op::reduce_scatter_block, inter.seat(4), {3, 1}},
        {Op::neighbor_alltoall, edges.seat(0), {3, 1}},
        {Op::neighbor_allgather, edges.seat(2), {1, 0}},
        {Op::neighbor_alltoall, {0, 4}, {0, 0}},
        {Op::alltoall, edges.seat(2), {3, 3}},
    };
    for (const auto& [op, seat, blocks] : cases) {
        EXPECT_EQ(Pair(block_count(op, Side::send, seat), block_count(op, Side::recv, seat)), blocks) << info(op).name;
    }
}

TEST(Geometry, ARootIsItsOwnPartnerOnlyWithinOneGroup) {
    EXPECT_EQ(partners(Op::scatter, 1, Side::send, {1, 4}), Pair(0, 4));
    EXPECT_EQ(partners(Op::scatter, 1, Side::recv, {1, 4}), Pair(1, 1));
    EXPECT_EQ(partners(Op::scatter, 1, Side::send, {3, 4}), Pair());
    EXPECT_EQ(partners(Op::reduce, 1, Side::send, {3, 4}), Pair(1, 1));
    EXPECT_EQ(partners(Op::reduce, 7, Side::send, {3, 4}), Pair());
    EXPECT_EQ(partners(Op::barrier, no_root, Side::send, {3, 4}), Pair());
    const Shape inter = two_against_three();
    EXPECT_EQ(partners(Op::bcast, root_is_here, Side::send, inter.seat(1)), Pair(2, 3));
    EXPECT_EQ(partners(Op::bcast, root_is_here, Side::recv, inter.seat(1)), Pair());
    EXPECT_EQ(partners(Op::bcast, root_is_groupmate, Side::recv, inter.seat(0)), Pair());
    EXPECT_EQ(partners(Op::bcast, 1, Side::recv, inter.seat(4)), Pair(1, 1));
}

TEST(Geometry, NamesTheBlockThatFillsEachBlock) {
    EXPECT_EQ(sender(Op::bcast, 1, {4}, 3, 0), Pair(1, 0));
    EXPECT_EQ(sender(Op::scatterv, 1, {4}, 3, 0), Pair(1, 3));
    EXPECT_EQ(sender(Op::gather, 1, {4}, 1, 2), Pair(2, 0));
    EXPECT_EQ(sender(Op::allreduce, no_root, {4}, 1, 0), Pair(unknown_rank, 0));
    EXPECT_EQ(sender(Op::alltoall, no_root, two_against_three(), 1, 2), Pair(4, 1));
    EXPECT_EQ(sender(Op::alltoall, no_root, two_against_three(), 4, 1), Pair(1, 2));
    EXPECT_EQ(sender(Op::neighbor_alltoall, no_root, ring_of_two(), 0, 0), Pair(1, 1));
    EXPECT_EQ(sender(Op::neighbor_alltoall, no_root, open_line(), 0, 0), Pair(unknown_rank, 0));
    EXPECT_EQ(sender(Op::neighbor_alltoall, no_root, graph(), 1, 2), Pair(0, 2));
    EXPECT_EQ(sender(Op::neighbor_allgather, no_root, graph(), 1, 2), Pair(0, 0));
}

// A valid call with the last member as its root.
Fingerprint valid_call(Op op, const Seat& seat) {
    Fingerprint call{.op = op};
    if (info(op).rooted()) {
        const int32_t root = seat.size - 1;
        call.root = root - seat.first_group_size;
        if (seat.inter() && !seat.in_first_group()) call.root = seat.member == root ? root_is_here : root_is_groupmate;
    }
    const Sides sides = significant_sides(op, role_of(call, seat), false);
    for (const Side side : {Side::send, Side::recv}) {
        if (!(side == Side::send ? sides.send : sides.recv)) continue;
        buffer_of(call, side) =
            has_count_vector(op, side) ? blocks(std::vector<int64_t>(block_count(op, side, seat), 2)) : items(2);
    }
    return call;
}

// Returns how many blocks arrive at the member.
int expect_senders_match_transfers(Op op, const Shape& shape, int32_t member) {
    const Fingerprint call = valid_call(op, shape.seat(member));
    int arrivals = 0;
    for (const Transfer& in : transfers_of(call, shape.seat(member)).receives) {
        for (int32_t peer = in.first_peer; peer < in.end_peer(); ++peer, ++arrivals) {
            const Fingerprint theirs = valid_call(op, shape.seat(peer));
            const Transfers transfers = transfers_of(theirs, shape.seat(peer));
            const Transfer* const out = find_transfer(transfers.sends, member, in.channel);
            const int32_t sent = out != nullptr ? out->first_block + member - out->first_peer : -1;
            EXPECT_NE(out, nullptr);
            EXPECT_EQ(sender(op, call.root, shape, member, in.first_block + peer - in.first_peer),
                      Pair(peer, per_peer(op, Side::send) ? sent : 0));
        }
    }
    return arrivals;
}

TEST(Geometry, TheChecksAndTheReplayPairTheSameBlocks) {
    for (const CollectiveInfo& op : collective_table) {
        if (op.flow == Flow::none || op.reduces()) continue;
        SCOPED_TRACE(op.name);
        for (const Shape& shape : op.between_neighbors() ? std::vector{ring_of_two(), open_line(), graph()}
                                                         : std::vector{Shape{1}, Shape{4}, two_against_three()}) {
            int arrivals = 0;
            for (int32_t member = 0; member < shape.size; ++member) {
                arrivals += expect_senders_match_transfers(op.op, shape, member);
            }
            EXPECT_GT(arrivals, 0);
        }
    }
}

}  // namespace
}  // namespace lockstep::test
