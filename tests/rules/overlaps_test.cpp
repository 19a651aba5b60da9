#include "rules/overlaps.hpp"

#include <gtest/gtest.h>

#include <random>
#include <set>

namespace lockstep::test {
namespace {

const DatatypePtr word = basic_datatype(Dtype::int32);

Buffer buffer_of(const std::vector<PeerBlock>& list, DatatypePtr type = nullptr) {
    auto blocks = std::make_shared<PeerBlocks>();
    for (const PeerBlock& block : list) blocks->append(block);
    return {.type = std::move(type), .blocks = blocks};
}

DatatypePtr strided(int64_t count, int64_t stride, std::optional<Bounds> bounds = std::nullopt) {
    return make_datatype(
        {.combiner = Combiner::vector, .count = count, .stride = stride, .lengths = {1}, .children = {word}}, bounds);
}

bool share_a_byte(const Buffer& buffer) {
    std::set<int64_t> earlier;
    for (int32_t peer = 0; peer < buffer.blocks->peers(); ++peer) {
        const PeerBlock block = buffer.block_for(peer);
        if (block.count == 0) continue;
        std::set<int64_t> own;
        const auto add = [&](int64_t offset, Dtype, int64_t words) {
            for (int64_t byte = 0; byte < 4 * words; ++byte) own.insert(offset + byte);
        };
        for_each_run(*block.type, block.count, add,
                     block.displacement * (buffer.type ? buffer.type->bounds.extent : 1));
        earlier.merge(own);
        if (!own.empty()) return true;
    }
    return false;
}

TEST(OverlappingBlocks, AgreeWithCountingEveryByte) {
    const std::vector<DatatypePtr> types{word, strided(2, 16), strided(3, -12), strided(2, 24, Bounds{0, 4})};
    std::mt19937 random{1};
    int overlaps = 0;
    for (int round = 0; round < 2000; ++round) {
        const DatatypePtr one_type = round % 2 == 0 ? types[random() % types.size()] : nullptr;
        std::vector<PeerBlock> blocks(3);
        for (PeerBlock& block : blocks) {
            block = {.count = static_cast<int64_t>(random() % 3),
                     .displacement = static_cast<int64_t>(random() % (one_type ? 12 : 100)) - 4,
                     .type = one_type ? nullptr : types[random() % types.size()]};
        }
        const Buffer buffer = buffer_of(blocks, one_type);
        ASSERT_EQ(overlapping_blocks(buffer, 3).has_value(), share_a_byte(buffer)) << round;
        overlaps += share_a_byte(buffer) ? 1 : 0;
    }
    EXPECT_GT(overlaps, 200);
    EXPECT_LT(overlaps, 1800);
}

TEST(OverlappingBlocks, CopeWithHugeAndAbsurdNumbers) {
    const DatatypePtr column = strided(int64_t{1} << 40, 8);
    EXPECT_FALSE(overlapping_blocks(buffer_of({{1, 0, column}, {1, 4, column}}), 2));
    EXPECT_EQ(overlapping_blocks(buffer_of({{1, 8, column}, {1, 0, column}}), 2), std::pair(0, 1));
    EXPECT_FALSE(overlapping_blocks(buffer_of({{INT64_MAX, INT64_MAX, column}, {-1, INT64_MIN, column}}), 2));
}

}  // namespace
}  // namespace lockstep::test
