#include "rules/message_ends.hpp"

#include <gtest/gtest.h>

#include "rules/calls.hpp"

namespace lockstep::test {
namespace {

Misfit under(Api api, const Buffer& sent, const Buffer& room) {
    return compare_ends(sent, room, back_end_of(Fingerprint{.api = api}));
}

Buffer records(int64_t count, Dtype first, Dtype second) {
    return {.count = count,
            .type = make_datatype({.combiner = Combiner::structure,
                                   .lengths = {2, 1},
                                   .displacements = {0, 16},
                                   .children = {basic_datatype(first), basic_datatype(second)}})};
}

TEST(MessageEnds, AShortMessageIsLegalOnlyUnderMpi) {
    EXPECT_EQ(under(Api::mpi, items(3), items(4)), Misfit::none);
    EXPECT_EQ(under(Api::mpi, items(0, Dtype::int32), items(4)), Misfit::none);
    EXPECT_EQ(under(Api::torch, items(3), items(4)), Misfit::too_short);
    EXPECT_EQ(under(Api::mpi, items(5), items(4)), Misfit::too_long);
}

TEST(MessageEnds, AShortMessageMustMatchTheStartOfTheReceivesSignature) {
    const Buffer room = records(2, Dtype::int32, Dtype::float32);
    EXPECT_EQ(under(Api::mpi, items(2, Dtype::int32), room), Misfit::none);
    EXPECT_EQ(under(Api::mpi, records(1, Dtype::int32, Dtype::float32), room), Misfit::none);
    EXPECT_EQ(under(Api::mpi, items(3, Dtype::int32), room), Misfit::other_type);
    EXPECT_EQ(under(Api::mpi, records(1, Dtype::float32, Dtype::int32), room), Misfit::other_type);
}

TEST(MessageEnds, AWiderTypeIsNamedAsTheCauseOfTheLength) {
    EXPECT_EQ(under(Api::mpi, items(4, Dtype::float64), items(4)), Misfit::other_type);
}

TEST(MessageEnds, PackedDataFitsAnythingAndBytesOnlyWork) {
    EXPECT_EQ(under(Api::mpi, items(16, Dtype::packed), items(4)), Misfit::none);
    EXPECT_EQ(under(Api::mpi, items(16, Dtype::byte), items(4)), Misfit::bytes_against_typed);
}

TEST(MessageEnds, ArraysMayBeFlattenedButNotTransposed) {
    EXPECT_EQ(under(Api::torch, array({2, 3}), array({6})), Misfit::none);
    EXPECT_EQ(under(Api::torch, array({2, 3}), array({3, 2})), Misfit::other_shape);
}

}  // namespace
}  // namespace lockstep::test
