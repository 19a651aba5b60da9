#include "viewer/state/value_grid.hpp"

#include <gtest/gtest.h>

#include <array>
#include <bit>
#include <cmath>

namespace lockstep::viewer {
namespace {

NamedArray array_of(std::vector<int64_t> shape, const std::vector<float>& values, std::vector<int64_t> strides = {}) {
    const Tensor tensor{.shape = std::move(shape), .strides = std::move(strides), .raw_memory = true};
    const Buffer buffer{.count = std::ssize(values),
                        .type = basic_datatype(Dtype::float32),
                        .tensor = std::make_shared<Tensor>(tensor)};
    const std::span<const std::byte> bytes = std::as_bytes(std::span{values});
    return {"array", {ArrayLayout{buffer}, {bytes.begin(), bytes.end()}}};
}

ValueGrid grid_of(std::vector<NamedArray> arrays) { return {std::move(arrays), false}; }

TEST(ValueGrid, ComparesByIndexWhateverTheOrderInMemory) {
    const ValueGrid grid =
        grid_of({array_of({2, 3}, {0, 1, 2, 3, 4, 5}), array_of({2, 3}, {0, 3, 1, 4, 9, 5}, {1, 2})});
    EXPECT_EQ(grid.differences.count, 1);
    EXPECT_EQ(grid.index_text(grid.differences.first), "[0, 2]");
    EXPECT_EQ(grid.highest, 9);
}

TEST(ValueGrid, AShorterArrayLacksItsLastPlaces) {
    const ValueGrid grid =
        grid_of({array_of({2, 1, 2}, {0, 1, 4, NAN}), array_of({2, 2, 2}, {0, 1, 2, -INFINITY, 4, NAN, 6, 7})});
    EXPECT_EQ(grid.rows, 4);
    EXPECT_EQ(grid.element(0, {1, 0}).has_value(), false);
    EXPECT_EQ(grid.differences.count, 4);
    EXPECT_EQ(grid.index_text(grid.differences.first), "[0, 1, 0]");
    EXPECT_EQ(grid.non_finite.count, 2);
    EXPECT_EQ(grid.index_text(grid.non_finite.first), "[1, 0, 1]");
    EXPECT_EQ(grid.index_text({3, 0}, false), "[1, 1, :]");
    EXPECT_EQ(grid.lowest, 0);
}

TEST(ValueGrid, ShapesWithNothingInCommonAreShownFlat) {
    const std::vector<float> many(100);
    EXPECT_EQ(grid_of({array_of({100, 1}, many), array_of({1, 100}, many)}).shape, std::vector<int64_t>{100});
    EXPECT_EQ(grid_of({array_of({100}, many), array_of({10, 10}, many)}).differences.count, 0);
    EXPECT_EQ(grid_of({array_of({}, {7})}).index_text({0, 0}), "[0]");
}

TEST(ValueGrid, AStructsFieldsAreItsColumns) {
    const DatatypePtr pair =
        make_datatype({.combiner = Combiner::structure,
                       .lengths = {1, 1},
                       .displacements = {0, 4},
                       .children = {basic_datatype(Dtype::float32), basic_datatype(Dtype::int32)}});
    const std::array<int32_t, 4> fields{0, 5, std::bit_cast<int32_t>(1.5F), 7};
    const std::span<const std::byte> bytes = std::as_bytes(std::span{fields});
    const ValueGrid grid = grid_of({{"pairs", {ArrayLayout{{2, pair}}, {bytes.begin(), bytes.end()}}}});
    EXPECT_EQ(grid.element(0, {1, 0}).value().text(), "1.5");
    EXPECT_EQ(grid.element(0, {1, 1}).value().text(), "7");
}

TEST(ValueGrid, TheHeatMapKeepsEachBlocksMostExtremeValueAndItsNan) {
    std::vector<float> values(6400, 1);
    values[150] = -8;
    values[250] = 4;
    values[6399] = NAN;
    const ValueGrid grid = grid_of({array_of({6400}, values)});
    EXPECT_EQ(grid.patch(0, 1, 0).heat, -1);
    EXPECT_EQ(grid.patch(0, 2, 0).heat, 0.5);
    EXPECT_TRUE(grid.patch(0, 63, 0).non_finite);
    EXPECT_FALSE(grid.patch(0, 62, 0).non_finite);
}

}  // namespace
}  // namespace lockstep::viewer
