#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <numeric>
#include <random>
#include <set>

#include "capture/payload/host_scan.hpp"
#include "capture/payload/scan_task.hpp"
#include "capture/payload/tiles.hpp"

namespace lockstep::capture {
namespace {

using Bytes = std::vector<std::byte>;

Bytes noise(size_t size, std::mt19937& random) {
    Bytes bytes(size);
    for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
    return bytes;
}

template <typename Number>
uint64_t checksum_of(const std::vector<Number>& numbers) {
    return scan_on_host(std::as_bytes(std::span{numbers}), {}).checksum(numbers.size() * sizeof(Number));
}

auto fields_of(const Scan& scan) { return std::tuple{scan.sum, scan.first_nan, scan.first_infinity}; }

Scan scan_as_kernel(std::span<const std::byte> data, FloatFormat format, uint16_t shares) {
    Scan scan;
    for (uint16_t share = 0; share < shares; ++share) {
        const ScanTask task{reinterpret_cast<const unsigned char*>(data.data()), data.size(), format, share, shares};
        for (unsigned thread = 0; thread < scan_threads; ++thread) scan.add(scan_as_thread(task, thread));
    }
    return scan;
}

TEST(Arithmetic, TheHostAndTheKernelsThreadsAgreeHoweverTheDataIsSharedOut) {
    const Dtype dtypes[] = {Dtype::uint8, Dtype::float16, Dtype::bfloat16, Dtype::float32, Dtype::float64};
    std::mt19937 random{1};
    for (int round = 0; round < 200; ++round) {
        const Dtype dtype = dtypes[round % std::size(dtypes)];
        const size_t elements = round < 50 ? round / 5 : random() % (round % 7 == 0 ? 30'000 : 3'000);
        const size_t misalignment = random() % 8;
        const Bytes memory = noise(misalignment + elements * info(dtype).bytes, random);
        const std::span data = std::span{memory}.subspan(misalignment);
        const Scan on_host = scan_on_host(data, format_of(dtype));
        EXPECT_EQ(fields_of(scan_as_kernel(data, format_of(dtype), 1 + random() % 4)), fields_of(on_host)) << round;

        PieceScanner pieces{format_of(dtype)};
        for (std::span rest = data; !rest.empty();) {
            const size_t length = std::min<size_t>(rest.size(), random() % 6000);
            pieces.add(rest.first(length));
            rest = rest.subspan(length);
        }
        EXPECT_EQ(fields_of(pieces.finish()), fields_of(on_host)) << round;
    }
}

TEST(Arithmetic, CpusWithoutAvx2GetTheSame) {
    std::vector<float> tile(tile_bytes / sizeof(float));
    std::iota(tile.begin(), tile.end(), 0.5F);
    const auto* const data = reinterpret_cast<const unsigned char*>(tile.data());
    for (const bool with_nan : {false, true}) {
        if (with_nan) tile.back() = NAN;
        const TileSum portable = sum_tile_portably(data, tile_bytes, 7, format_of(Dtype::float32));
        EXPECT_EQ(portable.sum, scan_strands(data, tile_bytes, {}, 0, 1, 7).sum);
        EXPECT_EQ(portable.has_non_finite, with_nan);
    }
}

template <typename Number>
void expect_first_places(Dtype dtype, Number largest, Number nan, Number infinity, Number minus_infinity) {
    std::mt19937 random{2};
    for (int round = 0; round < 40; ++round) {
        std::vector<Number> numbers(4 + random() % 5000, largest);
        const auto scanned = [&] { return scan_on_host(std::as_bytes(std::span{numbers}), format_of(dtype)); };
        EXPECT_EQ(scanned().first_nan, nowhere);
        EXPECT_EQ(scanned().first_infinity, nowhere);
        const size_t nan_at = random() % (numbers.size() - 2);
        const size_t infinity_at = (nan_at + 1 + random() % (numbers.size() - 3)) % (numbers.size() - 2);
        numbers[nan_at] = numbers.end()[-1] = nan;
        numbers[infinity_at] = numbers.end()[-2] = round % 2 == 0 ? infinity : minus_infinity;
        EXPECT_EQ(scanned().first_nan, nan_at * sizeof(Number));
        EXPECT_EQ(scanned().first_infinity, infinity_at * sizeof(Number));
    }
}

TEST(Arithmetic, FindsTheFirstNanAndTheFirstInfinity) {
    expect_first_places<float>(Dtype::float32, -3.4e38F, NAN, INFINITY, -INFINITY);
    expect_first_places<double>(Dtype::float64, 1.79e308, -NAN, INFINITY, -INFINITY);
    expect_first_places<uint16_t>(Dtype::float16, 0xfbff, 0x7c01, 0x7c00, 0xfc00);
    expect_first_places<uint16_t>(Dtype::bfloat16, 0x7f7f, 0xffc0, 0x7f80, 0xff80);
    EXPECT_EQ(scan_on_host(Bytes(9000, std::byte{0xff}), format_of(Dtype::int32)).first_nan, nowhere);
}

// Such data is what a checksum that only adds would confuse.
TEST(Arithmetic, SparseDataHasDistinctChecksums) {
    std::set<uint64_t> seen;
    size_t made = 0;
    const auto add = [&](const std::vector<uint64_t>& words) {
        seen.insert(checksum_of(words));
        ++made;
    };
    constexpr size_t places[] = {0, 1, 2, 3, 31, 32, 33, 64, 96, 511, 512, 513, 544, 1024};
    for (const uint64_t value : {uint64_t{1}, uint64_t{1} << 32, uint64_t{1} << 63}) {
        for (unsigned pattern = 1; pattern < 1U << std::size(places); pattern += 3) {
            std::vector<uint64_t> words(1025);
            for (size_t bit = 0; bit < std::size(places); ++bit) words[places[bit]] = (pattern >> bit & 1) * value;
            add(words);
        }
    }
    for (size_t zeros = 0; zeros < 600; ++zeros) add(std::vector<uint64_t>(zeros));
    EXPECT_EQ(seen.size(), made);
}

TEST(Arithmetic, EveryBitCounts) {
    std::mt19937 random{3};
    Bytes data = noise(tile_bytes + 13, random);
    std::set<uint64_t> seen{checksum_of(data)};
    for (size_t bit = 0; bit < 8 * data.size(); ++bit) {
        data[bit / 8] ^= std::byte{1} << bit % 8;
        seen.insert(checksum_of(data));
        data[bit / 8] ^= std::byte{1} << bit % 8;
    }
    EXPECT_EQ(seen.size(), 8 * data.size() + 1);
}

// `lockstep diff` compares the checksums of traces from any version that has this method.
TEST(Arithmetic, StaysAsItIsStored) {
    std::vector<uint16_t> numbers(5001);
    std::iota(numbers.begin(), numbers.end(), 0);
    EXPECT_EQ(checksum_of(numbers), 0x1e4e66cd8df9ab0dU);
}

}  // namespace
}  // namespace lockstep::capture
