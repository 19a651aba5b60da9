// Launches the scan kernel, on the stand-in or on a real GPU, and compares its results with the host's.
// usage: device_scans KERNEL_FILE
#include <gtest/gtest.h>

#include <cstring>
#include <future>
#include <random>
#include <thread>

#include "capture/payload/device_scanner.hpp"
#include "capture/payload/host_scan.hpp"
#include "gpu_api.h"

#define CU(call) ASSERT_EQ(call, CUDA_SUCCESS)

namespace lockstep::capture {
namespace {

using Refusal = DeviceScanner::Refusal;

const char* kernel_file = nullptr;
// More than the largest grid takes in one sweep.
constexpr size_t memory_bytes = 9 << 19;

auto fields_of(const Scan& scan) { return std::tuple{scan.sum, scan.first_nan, scan.first_infinity}; }

class DeviceScans : public ::testing::Test {
protected:
    // On the last device, so that a mix-up with the default one shows.
    void SetUp() override {
        int count = 0;
        CU(cuInit(0));
        CU(cuDeviceGetCount(&count));
        device = {Memory::cuda, static_cast<int16_t>(count - 1)};
        CU(cuDevicePrimaryCtxRetain(&context, device.ordinal));
        CU(cuCtxSetCurrent(context));
        CU(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
        CU(cuMemAlloc_v2(&on_device, memory_bytes));
        CU(cuMemAllocHost_v2(reinterpret_cast<void**>(&pinned), memory_bytes));
        std::mt19937_64 random{1};
        for (size_t at = 0; at < memory_bytes; at += sizeof(uint64_t)) {
            // Finite in every format, but for one word in 5,000.
            const uint64_t word = random() % 5000 == 0 ? 0x7ff0'0000'7f80'7c00 : random() & 0xbfff'bfff'bfff'bfff;
            std::memcpy(pinned + at, &word, sizeof word);
        }
        CU(cuMemcpyAsync(on_device, reinterpret_cast<CUdeviceptr>(pinned), memory_bytes, stream));
        CU(cuStreamSynchronize(stream));
    }

    [[nodiscard]] Stretch stretch(size_t offset, size_t bytes, Dtype dtype = Dtype::float32) const {
        return {reinterpret_cast<const void*>(on_device + offset), bytes, format_of(dtype)};
    }

    void expect_the_hosts_results(Launch& launch, std::span<const Stretch> stretches) const {
        const std::optional<std::vector<Scan>> results = launch.take_results();
        ASSERT_TRUE(results && results->size() == stretches.size());
        for (size_t index = 0; index < stretches.size(); ++index) {
            const auto [address, bytes, format] = stretches[index];
            const size_t offset = reinterpret_cast<CUdeviceptr>(address) - on_device;
            ASSERT_EQ(fields_of((*results)[index]), fields_of(scan_on_host({pinned + offset, bytes}, format)))
                << bytes << " bytes from " << offset;
        }
    }

    void scan_and_compare(std::span<const Stretch> stretches, CUstream used) {
        Launch launch;
        ASSERT_EQ(scanner.launch(stretches, device, used, launch), Refusal::none);
        CU(cuStreamSynchronize(used));
        expect_the_hosts_results(launch, stretches);
    }

    void hold_up_stream() {
        CU(cuLaunchHostFunc(
            stream, [](void* awaited) { static_cast<std::future<void>*>(awaited)->wait(); }, &opened));
    }
    void release_stream() {
        gate.set_value();
        CU(cuStreamSynchronize(stream));
    }

    DeviceScanner scanner{kernel_file};
    Device device;
    CUcontext context = nullptr;
    CUstream stream = nullptr;
    CUdeviceptr on_device = 0;
    std::byte* pinned = nullptr;
    std::promise<void> gate;
    std::future<void> opened = gate.get_future();
};

TEST_F(DeviceScans, AgreeWithTheHostForAnyTypeSizeAndAlignment) {
    const Dtype dtypes[] = {Dtype::uint8, Dtype::float16, Dtype::bfloat16, Dtype::float32, Dtype::float64};
    std::mt19937 random{2};
    std::vector<Stretch> stretches{stretch(0, memory_bytes), stretch(2, 600'002, Dtype::float16), stretch(8, 0)};
    for (int index = 0; index < 100; ++index) {
        const Dtype dtype = dtypes[index % std::size(dtypes)];
        const size_t element = info(dtype).bytes;
        stretches.push_back(
            stretch(random() % 100'000 * element, random() % (index < 40 ? 40 : 9000) * element, dtype));
    }
    scan_and_compare(stretches, stream);
}

TEST_F(DeviceScans, RunInTheStreamsOrderAndNeverWait) {
    const Stretch data[] = {stretch(0, 5000)};
    scan_and_compare(data, stream);
    hold_up_stream();
    std::memset(pinned, 0xff, 100);
    CU(cuMemcpyAsync(on_device, reinterpret_cast<CUdeviceptr>(pinned), 100, stream));
    Launch launch;
    EXPECT_EQ(scanner.launch(data, device, stream, launch), Refusal::none);
    EXPECT_FALSE(launch.take_results());
    release_stream();
    expect_the_hosts_results(launch, data);
}

TEST_F(DeviceScans, LeaveAThreadWithoutAContextAsItWas) {
    const Stretch data[] = {stretch(0, 5000)};
    for (CUstream used : {stream, CUstream{}}) {
        Launch launch;
        std::thread{[&] {
            EXPECT_EQ(scanner.launch(data, device, used, launch), Refusal::none);
            CUcontext afterwards = context;
            CU(cuCtxGetCurrent(&afterwards));
            EXPECT_EQ(afterwards, nullptr);
        }}.join();
        CU(cuStreamSynchronize(used));
        expect_the_hosts_results(launch, data);
    }
}

TEST_F(DeviceScans, StayOutOfAGraphAndDoNotDisturbItsCapture) {
    const Stretch data[] = {stretch(0, 5000)};
    CUstream captured = nullptr;
    CUgraph graph = nullptr;
    Launch refused, elsewhere;
    CU(cuStreamCreate(&captured, CU_STREAM_NON_BLOCKING));
    CU(cuStreamBeginCapture_v2(captured, CU_STREAM_CAPTURE_MODE_GLOBAL));
    EXPECT_EQ(scanner.launch(data, device, captured, refused), Refusal::graph_capture);
    EXPECT_EQ(scanner.launch(data, device, stream, elsewhere), Refusal::none);
    CU(cuStreamEndCapture(captured, &graph));
    CU(cuStreamSynchronize(stream));
    expect_the_hosts_results(elsewhere, data);
}

TEST_F(DeviceScans, AreRefusedWhileTooManyAreUnreadAndThenGoRound) {
    std::vector<Stretch> many;
    for (size_t index = 0; index < 20'000; ++index) many.push_back(stretch(index * 4, 4));
    std::vector<Launch> launches(4);
    for (size_t index = 0; index < 3; ++index)
        ASSERT_EQ(scanner.launch(many, device, stream, launches[index]), Refusal::none);
    CU(cuStreamSynchronize(stream));
    expect_the_hosts_results(launches[1], many);
    EXPECT_EQ(scanner.launch(many, device, stream, launches[3]), Refusal::backlog);
    expect_the_hosts_results(launches[0], many);

    const std::vector<Stretch> others(many.rbegin(), many.rend());
    scan_and_compare(others, stream);
    ASSERT_EQ(scanner.launch(others, device, stream, launches[0]), Refusal::none);
    EXPECT_EQ(scanner.launch(others, device, stream, launches[3]), Refusal::backlog);
    CU(cuStreamSynchronize(stream));
    expect_the_hosts_results(launches[2], many);
    expect_the_hosts_results(launches[0], others);
}

}  // namespace
}  // namespace lockstep::capture

int main(int argc, char** argv) {
    ::testing::InitGoogleTest(&argc, argv);
    if (argc != 2) return 2;
    lockstep::capture::kernel_file = argv[1];
    return RUN_ALL_TESTS();
}
