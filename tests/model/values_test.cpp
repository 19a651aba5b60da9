#include "model/values.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <map>
#include <numeric>
#include <random>

namespace lockstep {
namespace {

using Numbers = std::vector<int64_t>;
using Bytes = std::vector<std::byte>;

template <typename Value>
Bytes bytes_of(const std::vector<Value>& values) {
    const std::span bytes = std::as_bytes(std::span{values});
    return {bytes.begin(), bytes.end()};
}

template <typename Value>
std::string text_of(Dtype dtype, std::vector<Value> parts) {
    return element_text(dtype, bytes_of(parts).data());
}

const DatatypePtr doubles = basic_datatype(Dtype::float64);

Buffer array_of(int64_t count, DatatypePtr type, Tensor tensor) {
    return {.count = count, .type = std::move(type), .tensor = std::make_shared<Tensor>(std::move(tensor))};
}

Buffer with_blocks(const Numbers& counts, const Numbers& displacements) {
    auto blocks = std::make_shared<PeerBlocks>();
    for (size_t peer = 0; peer < counts.size(); ++peer) blocks->append({counts[peer], displacements[peer]});
    return {.type = doubles, .blocks = blocks};
}

// The positions of an array of doubles, by ascending index.
Numbers order_of(const ArrayLayout& layout) {
    Numbers positions(layout.elements());
    std::iota(positions.begin(), positions.end(), 0);
    const Bytes ordered = layout.in_index_order(bytes_of(positions));
    std::memcpy(positions.data(), ordered.data(), ordered.size());
    return positions;
}

TEST(Elements, ReadAsPythonWritesThem) {
    EXPECT_EQ(text_of<double>(Dtype::float64, {100000}), "100000");
    EXPECT_EQ(text_of<double>(Dtype::float64, {1e16}), "1e+16");
    EXPECT_EQ(text_of<float>(Dtype::float32, {0.1F}), "0.1");
    EXPECT_EQ(text_of<float>(Dtype::float32, {-1e-5F}), "-1e-05");
    EXPECT_EQ(text_of<float>(Dtype::complex64, {1, -2}), "1-2j");
    EXPECT_EQ(text_of<float>(Dtype::complex64, {-INFINITY, -NAN}), "-inf+nanj");
    EXPECT_EQ(text_of<long double>(Dtype::float128, {2.5L}), "2.5");
    EXPECT_EQ(text_of<uint16_t>(Dtype::float16, {0x3e00}), "1.5");
    EXPECT_EQ(text_of<uint16_t>(Dtype::bfloat16, {0xc020}), "-2.5");
    EXPECT_EQ(text_of<uint8_t>(Dtype::float8_e4m3, {0x7e}), "448");
    EXPECT_EQ(text_of<uint8_t>(Dtype::float8_e4m3, {0x7f}), "nan");
    EXPECT_EQ(text_of<uint8_t>(Dtype::float8_e5m2, {0x7c}), "inf");
    EXPECT_EQ(text_of<int8_t>(Dtype::int8, {-3}), "-3");
    EXPECT_EQ(text_of<uint64_t>(Dtype::uint64, {UINT64_MAX}), "18446744073709551615");
    EXPECT_EQ(text_of<uint64_t>(Dtype::int128, {0, uint64_t{1} << 63}), "-170141183460469231731687303715884105728");
}

TEST(ArrayLayout, PeersWithEqualBlocksMakeAFirstAxis) {
    const ArrayLayout layout{{500, doubles}, {4}};
    EXPECT_EQ(element_name(layout, 1507), "element [3, 7] of float64[4, 500]");
    EXPECT_EQ((ArrayLayout{{1, doubles}, {4}}.shape()), Numbers{4});
    EXPECT_EQ((ArrayLayout{{1, doubles}}.shape()), Numbers{1});
}

TEST(ArrayLayout, StridesCountOnlyWhereTheLibraryReadsMemory) {
    const ArrayLayout raw{array_of(6, doubles, {{2, 3}, {1, 2}, Dtype::float64, true})};
    EXPECT_EQ(raw.index_of(1), (Numbers{1, 0}));
    EXPECT_EQ(order_of(raw), (Numbers{0, 2, 4, 1, 3, 5}));
    const ArrayLayout by_index{array_of(6, doubles, {{2, 3}, {1, 2}, Dtype::float64, false})};
    EXPECT_EQ(by_index.index_of(1), (Numbers{0, 1}));
    // The memory behind a slice holds other elements than the slice.
    EXPECT_EQ((ArrayLayout{array_of(6, doubles, {{2, 3}, {8, 2}, Dtype::float64, true})}.shape()), Numbers{6});
}

TEST(ArrayLayout, ADatatypeThatFollowsTheStridesKeepsTheTensorsShape) {
    const auto vector = [](int64_t count, int64_t stride, const DatatypePtr& child) {
        return make_datatype(
            {.combiner = Combiner::vector, .count = count, .stride = 8 * stride, .lengths = {1}, .children = {child}});
    };
    const ArrayLayout by_columns{array_of(1, vector(3, -2, vector(2, 8, doubles)), {{2, 3}, {8, -2}})};
    EXPECT_EQ(element_name(by_columns, 3), "element [1, 1] of float64[2, 3]");
    EXPECT_EQ(order_of(by_columns), (Numbers{0, 2, 4, 1, 3, 5}));
}

TEST(ArrayLayout, AFortranSubarrayRunsAlongItsFirstAxis) {
    const ArrayLayout layout{{1, make_datatype({.combiner = Combiner::subarray,
                                                .fortran_order = true,
                                                .lengths = {2, 3},
                                                .sizes = {10, 10},
                                                .starts = {1, 2},
                                                .children = {doubles}})}};
    EXPECT_EQ(element_name(layout, 3), "element [1, 1] of float64[2, 3] (at offset 32 of the buffer)");
    EXPECT_EQ(order_of(layout), (Numbers{0, 2, 4, 1, 3, 5}));
}

TEST(ArrayLayout, DisplacementsReorderBlocksOrLeaveGaps) {
    const ArrayLayout reversed{with_blocks({1, 2, 2}, {4, 2, 0})};
    EXPECT_EQ(element_name(reversed, 0), "element [4] of float64[5]");
    EXPECT_EQ(order_of(reversed), (Numbers{3, 4, 1, 2, 0}));
    const ArrayLayout apart{with_blocks({1, 0, 2}, {0, 0, 10})};
    EXPECT_EQ(element_name(apart, 2), "element [2] of float64[3] (at offset 11 of the buffer)");
    EXPECT_EQ(element_name(ArrayLayout{with_blocks({1, 2}, {0, 0}), {.adjoin = true}}, 2), "element [2] of float64[3]");
}

TEST(ArrayLayout, TheTensorGivesBytesTheirMeaning) {
    const ArrayLayout layout{array_of(12, doubles, {{2, 3}, {1, 2}, Dtype::complex128, true})};
    EXPECT_EQ(element_name(layout, layout.position_of_sent(3)), "element [1, 0] of complex128[2, 3]");
    EXPECT_EQ(array_text(ArrayLayout{array_of(4, basic_datatype(Dtype::int16), {{4}, {}, Dtype::bfloat16})}),
              "bfloat16[4]");
}

TEST(ArrayLayout, ShorterDataKeepsWholeRows) {
    const ArrayLayout room{array_of(12, doubles, {{4, 3}, {}, Dtype::float64, true})};
    EXPECT_EQ(array_text(room.fitted_to(48)), "float64[2, 3]");
    EXPECT_EQ(array_text(room.fitted_to(40)), "float64[5]");
    EXPECT_EQ(array_text(room.fitted_to(9)), "byte[9]");
    const ArrayLayout triples{
        {4, make_datatype({.combiner = Combiner::contiguous, .count = 3, .children = {doubles}})}};
    EXPECT_EQ(array_text(triples.fitted_to(48)), "float64[2, 3]");
    EXPECT_EQ(array_text(triples.fitted_to(40)), "float64[5]");
}

TEST(ArrayLayout, NonsenseHasNoElements) {
    for (const Buffer& buffer : {Buffer{}, Buffer{-1, doubles}, Buffer{5}, Buffer{INT64_MAX, doubles}})
        EXPECT_EQ((ArrayLayout{buffer, {7}}.elements()), 0);
}

DatatypePtr random_type(std::mt19937& random, int depth) {
    const auto below = [&](int64_t end) { return static_cast<int64_t>(random() % end); };
    if (depth == 0) return below(3) == 0 ? basic_datatype(Dtype::int16) : doubles;
    Datatype type{.count = 1 + below(3), .children = {random_type(random, depth - 1)}};
    constexpr Combiner combiners[] = {Combiner::duplicate, Combiner::contiguous, Combiner::vector,
                                      Combiner::indexed,   Combiner::structure,  Combiner::subarray};
    type.combiner = combiners[below(6)];
    if (type.combiner == Combiner::vector) type.lengths = {1 + below(2)};
    if (type.combiner == Combiner::vector) type.stride = 8 * (below(400) - 100);
    if (type.combiner == Combiner::structure) type.children.push_back(random_type(random, depth - 1));
    if (type.combiner == Combiner::indexed || type.combiner == Combiner::structure) {
        type.lengths = {below(3), 1 + below(2)};
        type.displacements = {8 * below(500), 8 * below(500)};
    } else if (type.combiner == Combiner::subarray) {
        type = {type.combiner, {}, below(2) == 0, 0, 0, {2, 1 + below(3)}, {}, {4, 5}, {below(3), 1}, type.children};
    }
    return make_datatype(type);
}

TEST(ArrayLayout, AgreesWithTheTypeMapOnRandomDatatypes) {
    std::mt19937 random{1};
    for (int round = 0; round < 300; ++round) {
        const Buffer buffer{1 + round % 2, random_type(random, round % 4)};
        const ArrayLayout layout{buffer};
        Bytes packed(layout.bytes());
        for (std::byte& byte : packed) byte = static_cast<std::byte>(random());
        const Bytes ordered = layout.in_index_order(packed);
        std::map<Numbers, Bytes> by_index;
        int64_t position = 0;
        int64_t offset = 0;
        for_each_run(*buffer.type, buffer.count, [&](int64_t start, Dtype dtype, int64_t elements) {
            for (const int size = info(dtype).bytes; elements-- > 0; ++position, offset += size, start += size) {
                ASSERT_EQ(layout.element(position).dtype, dtype) << round;
                ASSERT_EQ(layout.element(position).offset, offset) << round;
                ASSERT_EQ(layout.memory_offset(position), start) << round;
                by_index[layout.index_of(position)].assign(&packed[offset], &packed[offset] + size);
            }
        });
        ASSERT_EQ(Tensor{layout.shape()}.elements(), position) << round;
        Bytes expected;
        for (const auto& [index, element] : by_index) expected.insert(expected.end(), element.begin(), element.end());
        ASSERT_EQ(ordered, expected) << round;
    }
}

TEST(Values, ANanComesBeforeAnEarlierInfinity) {
    std::vector<float> numbers(12, 1);
    const ArrayLayout layout{{6, basic_datatype(Dtype::complex64)}};
    const auto found = [&] {
        const BadElements bad = find_non_finite({layout, bytes_of(numbers)}).value_or(BadElements{-1});
        return Numbers{bad.first, bad.count};
    };
    EXPECT_EQ(found(), (Numbers{-1, 0}));
    numbers[3] = numbers[10] = INFINITY;
    EXPECT_EQ(found(), (Numbers{1, 2}));
    numbers[8] = numbers[9] = NAN;
    EXPECT_EQ(found(), (Numbers{4, 3}));
}

TEST(Values, StructsAreSearchedAndComparedByField) {
    struct __attribute__((packed)) Particle {
        int32_t id;
        double place[2];
    };
    const ArrayLayout layout{{3, make_datatype({.combiner = Combiner::structure,
                                                .lengths = {1, 2},
                                                .displacements = {0, 8},
                                                .children = {basic_datatype(Dtype::int32), doubles}})}};
    const Bytes one = bytes_of<Particle>({{-1, {1, 2}}, {2, {3, 4}}, {3, {5, 6}}});
    const Bytes other = bytes_of<Particle>({{-1, {1, 2}}, {2, {3, NAN}}, {4, {5, 6}}});
    EXPECT_FALSE(find_non_finite({layout, one}));
    EXPECT_EQ(find_non_finite({layout, other}).value_or(BadElements{}).first, 5);
    EXPECT_EQ(difference_text({layout, one}, other),
              "2 elements differ, first element [1, 2] of struct[3, 3]: 4 against nan");
    EXPECT_EQ(difference_text({layout, other}, other), "");
    EXPECT_EQ(difference_text({layout, one}, std::span{other}.first(39)), "");
}

}  // namespace
}  // namespace lockstep
