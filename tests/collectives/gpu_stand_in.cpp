// Stands in for CUDA, as strictly as it can. Device addresses fault when the host touches them, and a stream's work
// runs only when somebody waits for it, so a missing wait or a buffer that is reused too early gives a wrong result.
// The kernels are the real ones' bodies, run for a few "threads".
//
// With STAND_IN_CUDA_AWARE set, the host can reach device addresses, and the MPI library claims to be CUDA-aware.
#include <sys/mman.h>

#include <cstdio>
#include <cstdlib>
#include <deque>
#include <functional>
#include <map>
#include <vector>

#include "gpu.hpp"

namespace {

using namespace lockstep::collectives;

constexpr int device_count = 2;
constexpr int64_t threads = 3;
constexpr int64_t page_bytes = 4096;

const bool cuda_aware = std::getenv("STAND_IN_CUDA_AWARE") != nullptr;

void require(bool condition, const char* complaint) {
    if (condition) return;
    std::fprintf(stderr, "GPU stand-in: %s\n", complaint);
    std::abort();
}

struct Allocation {
    int64_t bytes;
    int64_t mapped_bytes;
    int ordinal;  // -1 for pinned memory
};

struct Stream {
    std::deque<std::function<void()>> pending;
    int64_t done = 0;

    [[nodiscard]] int64_t enqueued() const { return done + static_cast<int64_t>(pending.size()); }
    void run_until(int64_t count) {
        for (; done < count; ++done) {
            pending.front()();
            pending.pop_front();
        }
    }
};

struct Event {
    Stream* stream = nullptr;
    int64_t after = 0;
};

struct RunCombine {
    template <typename T, ReduceOp op>
    static void run(const CombinePlan& plan) {
        for (int64_t thread = 0; thread < threads; ++thread) combine_elements<T, op>(plan, thread, threads);
    }
};

class StandIn final : public Gpu {
public:
    bool has_context[device_count] = {};
    int64_t pinned_bytes = 0;
    int64_t overlapped_waits = 0;  // waits that left later work on the stream

    [[nodiscard]] const Allocation* allocation_at(const void* address) const {
        auto found = allocations_.upper_bound(static_cast<const char*>(address));
        if (found == allocations_.begin()) return nullptr;
        --found;
        return address < found->first + found->second.bytes ? &found->second : nullptr;
    }

    void select(int ordinal) override {
        if (ordinal < 0 || ordinal >= device_count) throw Error{ErrorKind::unsupported, "invalid device ordinal"};
        context_ = &has_context[ordinal];
        *context_ = true;
    }
    void* current_context() noexcept override { return context_; }
    void restore_context(void* context) noexcept override { context_ = static_cast<bool*>(context); }
    int ordinal_of(const void* address) override {
        return address ? allocation_at(address)->ordinal : context_ ? static_cast<int>(context_ - has_context) : 0;
    }

    void* allocate(int64_t bytes) override { return map(bytes, device_in_use()); }
    void* allocate_pinned(int64_t bytes) override {
        device_in_use();
        pinned_bytes += bytes;
        return map(bytes, -1);
    }
    void release(void* memory) noexcept override {
        device_in_use();
        for (auto& [name, stream] : streams_) stream.run_until(stream.enqueued());
        munmap(memory, 2 * allocation_at(memory)->mapped_bytes);
        allocations_.erase(static_cast<char*>(memory));
    }
    void release_pinned(void* memory) noexcept override { release(memory); }

    void transfer(void* to, const void* from, int64_t bytes, void* stream) override {
        device_in_use();
        require(allocation_at(to), "a transfer to pageable memory, which would not be asynchronous");
        require(allocation_at(static_cast<char*>(to) + bytes - 1) == allocation_at(to),
                "a transfer overruns its target");
        const char* source = backing(from);
        // CUDA reads pageable memory before it returns.
        const std::vector<char> snapshot(source, source + (allocation_at(from) ? 0 : bytes));
        streams_[stream].pending.emplace_back([source, snapshot, bytes, target = backing(to)] {
            std::memcpy(target, snapshot.empty() ? source : snapshot.data(), bytes);
        });
    }

    void copy(const CopyPlan& plan, void* stream) override {
        CopyPlan seen = plan;
        seen.from = in_kernel(plan.from);
        seen.to = in_kernel(plan.to);
        if (plan.from_rows) seen.from_rows = reinterpret_cast<int64_t*>(in_kernel(plan.from_rows));
        if (plan.to_rows) seen.to_rows = reinterpret_cast<int64_t*>(in_kernel(plan.to_rows));
        const auto addresses = reinterpret_cast<uintptr_t>(plan.from) | reinterpret_cast<uintptr_t>(plan.to);
        require(addresses % plan.word_bytes == 0, "a misaligned address");
        streams_[stream].pending.emplace_back([seen] {
            with_word(seen, [&](auto word) {
                for (int64_t thread = 0; thread < threads; ++thread) copy_words<decltype(word)>(seen, thread, threads);
            });
        });
    }

    void combine(const CombinePlan& plan, void* stream) override {
        CombinePlan seen = plan;
        seen.pieces = in_kernel(plan.pieces);
        seen.result = in_kernel(plan.result);
        streams_[stream].pending.emplace_back([seen] { run_for<RunCombine>(seen.dtype, seen.op, seen); });
    }

    void* create_event() override { return new Event; }
    void destroy_event(void* event) noexcept override { delete static_cast<Event*>(event); }
    void record(void* event, void* stream) override {
        *static_cast<Event*>(event) = {&streams_[stream], streams_[stream].enqueued()};
    }
    void wait_for_event(void* event) override {
        const auto [stream, after] = *static_cast<Event*>(event);
        stream->run_until(after);
        if (!stream->pending.empty()) ++overlapped_waits;
    }
    void wait_for_stream(void* stream) override { streams_[stream].run_until(streams_[stream].enqueued()); }

    // Where the bytes behind an address are.
    [[nodiscard]] char* backing(const void* address) const {
        const Allocation* allocation = allocation_at(address);
        const bool hidden = allocation && allocation->ordinal >= 0 && !cuda_aware;
        return static_cast<char*>(const_cast<void*>(address)) + (hidden ? allocation->mapped_bytes : 0);
    }

private:
    // Like the runtime, it starts on device 0 if the thread has none.
    int device_in_use() {
        if (!context_) select(0);
        return ordinal_of(nullptr);
    }

    void* map(int64_t bytes, int ordinal) {
        const int64_t mapped_bytes = (bytes / page_bytes + 1) * page_bytes;
        void* memory = mmap(nullptr, 2 * mapped_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (memory == MAP_FAILED) throw Error{ErrorKind::out_of_memory, "out of device memory"};
        if (ordinal >= 0 && !cuda_aware) mprotect(memory, mapped_bytes, PROT_NONE);
        allocations_[static_cast<char*>(memory)] = {bytes, mapped_bytes, ordinal};
        return memory;
    }

    [[nodiscard]] char* in_kernel(const void* address) {
        const Allocation* allocation = allocation_at(address);
        require(allocation && allocation->ordinal == device_in_use(),
                "a kernel got memory that is not on the current device");
        return backing(address);
    }

    std::map<const char*, Allocation> allocations_;
    std::map<void*, Stream> streams_;
    static inline thread_local bool* context_ = nullptr;
};

StandIn& stand_in() {
    // Never destroyed, since the library returns its scratch memory when a thread ends.
    static auto* const instance = new StandIn;
    return *instance;
}

// The tests' own calls leave the thread's device as it was.
struct OnDevice {
    explicit OnDevice(int ordinal) { stand_in().select(ordinal); }
    ~OnDevice() { stand_in().restore_context(previous); }

    void* previous = stand_in().current_context();
};

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

Gpu* lockstep_collectives_gpu_v1() { return &stand_in(); }

int MPIX_Query_cuda_support() { return cuda_aware; }

int cuPointerGetAttributes(unsigned count, const int* attributes, void** values, const void* address) {
    constexpr int memory_type = 2;
    constexpr int device_ordinal = 9;
    const Allocation* allocation = stand_in().allocation_at(address);
    for (unsigned index = 0; index < count; ++index) {
        int& value = *static_cast<int*>(values[index]);
        value = 0;
        if (allocation && attributes[index] == memory_type) value = allocation->ordinal < 0 ? 1 : 2;
        if (allocation && attributes[index] == device_ordinal) value = allocation->ordinal;
    }
    return 0;
}

// What the tests use in place of the CUDA runtime.
void* stand_in_allocate(int64_t bytes, int ordinal) {
    const OnDevice device{ordinal};
    return stand_in().allocate(bytes);
}
void stand_in_release(void* memory) {
    const OnDevice device{stand_in().ordinal_of(memory)};
    stand_in().release(memory);
}
void stand_in_upload(void* to, const void* from, int64_t bytes, void* stream) {
    const OnDevice device{stand_in().ordinal_of(to)};
    stand_in().transfer(to, from, bytes, stream);
}
int stand_in_has_context(int ordinal) { return stand_in().has_context[ordinal]; }
int stand_in_thread_has_device() { return stand_in().current_context() != nullptr; }
void stand_in_wait(void* stream) { stand_in().wait_for_stream(stream); }
// Without waiting for any stream.
void stand_in_peek(void* to, const void* from, int64_t bytes) { std::memcpy(to, stand_in().backing(from), bytes); }
int64_t stand_in_pinned_bytes() { return stand_in().pinned_bytes; }
int64_t stand_in_overlapped_waits() { return stand_in().overlapped_waits; }
}
#pragma GCC visibility pop
