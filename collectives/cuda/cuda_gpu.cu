// The CUDA module: the kernels, and the few runtime calls that staging needs. The runtime is linked statically and
// opens the driver only when it is first used.
#include <cuda_runtime.h>
#include <dlfcn.h>

#include <algorithm>
#include <string>

#include "gpu.hpp"

namespace lockstep::collectives {
namespace {

constexpr int block_threads = 256;
constexpr int64_t most_blocks = 4096;

void check(cudaError_t status) {
    if (status == cudaSuccess) return;
    cudaGetLastError();
    const bool no_gpu = status == cudaErrorNoDevice || status == cudaErrorInsufficientDriver ||
                        status == cudaErrorInvalidDevice || status == cudaErrorStubLibrary;
    const ErrorKind kind = no_gpu                                ? ErrorKind::unsupported
                           : status == cudaErrorMemoryAllocation ? ErrorKind::out_of_memory
                                                                 : ErrorKind::transport;
    throw Error{kind, std::string{no_gpu ? "the GPU cannot be used: " : "CUDA failed: "} + cudaGetErrorString(status)};
}

// The runtime has no word for a thread without a device.
template <typename Signature>
Signature* driver_function(const char* name) {
    void* const driver = dlopen("libcuda.so.1", RTLD_LAZY);
    return reinterpret_cast<Signature*>(driver ? dlsym(driver, name) : nullptr);
}

unsigned blocks_for(int64_t items) {
    return static_cast<unsigned>(std::min(most_blocks, (items + block_threads - 1) / block_threads));
}

__device__ int64_t this_thread() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ int64_t all_threads() { return int64_t{gridDim.x} * blockDim.x; }

template <typename Word>
__global__ void copy_kernel(const CopyPlan plan) {
    copy_words<Word>(plan, this_thread(), all_threads());
}

template <typename T, ReduceOp op>
__global__ void combine_kernel(const CombinePlan plan) {
    combine_elements<T, op>(plan, this_thread(), all_threads());
}

struct LaunchCombine {
    template <typename T, ReduceOp op>
    static void run(const CombinePlan& plan, cudaStream_t stream) {
        combine_kernel<T, op><<<blocks_for(plan.elements), block_threads, 0, stream>>>(plan);
    }
};

class CudaGpu final : public Gpu {
public:
    // A context that the program has made itself stays current.
    void select(int ordinal) override {
        if (!current_context() || ordinal_of(nullptr) != ordinal) check(cudaSetDevice(ordinal));
    }

    void* current_context() noexcept override {
        static const auto get = driver_function<int(void**)>("cuCtxGetCurrent");
        void* context = nullptr;
        return get && get(&context) == 0 ? context : nullptr;
    }
    void restore_context(void* context) noexcept override {
        static const auto set = driver_function<int(void*)>("cuCtxSetCurrent");
        if (set) set(context);
    }

    int ordinal_of(const void* address) override {
        cudaPointerAttributes attributes{};
        check(address ? cudaPointerGetAttributes(&attributes, address) : cudaGetDevice(&attributes.device));
        return attributes.device;
    }

    void* allocate(int64_t bytes) override {
        void* memory = nullptr;
        check(cudaMalloc(&memory, bytes));
        return memory;
    }
    void release(void* memory) noexcept override { cudaFree(memory); }

    void* allocate_pinned(int64_t bytes) override {
        void* memory = nullptr;
        check(cudaHostAlloc(&memory, bytes, cudaHostAllocPortable));
        return memory;
    }
    void release_pinned(void* memory) noexcept override { cudaFreeHost(memory); }

    void transfer(void* to, const void* from, int64_t bytes, void* stream) override {
        check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, static_cast<cudaStream_t>(stream)));
    }

    void copy(const CopyPlan& plan, void* stream) override {
        with_word(plan, [&](auto word) {
            copy_kernel<decltype(word)>
                <<<blocks_for(plan.words), block_threads, 0, static_cast<cudaStream_t>(stream)>>>(plan);
        });
        check(cudaGetLastError());
    }

    void combine(const CombinePlan& plan, void* stream) override {
        run_for<LaunchCombine>(plan.dtype, plan.op, plan, static_cast<cudaStream_t>(stream));
        check(cudaGetLastError());
    }

    void* create_event() override {
        cudaEvent_t event = nullptr;
        check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
        return event;
    }
    void destroy_event(void* event) noexcept override { cudaEventDestroy(static_cast<cudaEvent_t>(event)); }
    void record(void* event, void* stream) override {
        check(cudaEventRecord(static_cast<cudaEvent_t>(event), static_cast<cudaStream_t>(stream)));
    }
    void wait_for_event(void* event) override { check(cudaEventSynchronize(static_cast<cudaEvent_t>(event))); }
    void wait_for_stream(void* stream) override { check(cudaStreamSynchronize(static_cast<cudaStream_t>(stream))); }
};

}  // namespace
}  // namespace lockstep::collectives

lockstep::collectives::Gpu* lockstep_collectives_gpu_v1() {
    static lockstep::collectives::CudaGpu gpu;
    return &gpu;
}
