#pragma once

#include <array>
#include <unordered_map>

#include "capture/mpi/describe.hpp"
#include "capture/mpi/device_memo.hpp"
#include "capture/mpi/footprints.hpp"
#include "capture/mpi/handles.hpp"
#include "capture/mpi/repair.hpp"
#include "capture/mpi/threads.hpp"
#include "capture/mpi/vectors.hpp"

// What is worked out once for the collective calls that a thread repeats.
namespace lockstep::capture {

struct KnownCall {
    PreparedPtr prepared;
    bool plain = false;  // it needs no conversion, repair or payload
    bool guarded = false;
    uint64_t digest = 0;
    const Repair* repair = nullptr;
    MpiCommPtr comm;              // null for a local call and for MPI_COMM_NULL
    Shared<KeptVectors> vectors;  // as they were passed last
    Description description;
};

// Stands for the arrays that an outer layer has described, and is 0 without any.
[[nodiscard]] inline uint64_t outer_arrays(const Thread& thread) {
    if (thread.outer.send == nullptr && thread.outer.recv == nullptr) [[likely]]
        return 0;
    if (thread.composite_depth > 0) return 0;
    const auto identity = [](const Array* array) { return array != nullptr ? array->identity : 0; };
    return identity(thread.outer.send) * 0x9e3779b97f4a7c15 + identity(thread.outer.recv);
}

// A call's raw arguments, but for its addresses and count vectors.
struct RawCall {
    uint64_t site = 0;
    const Hook* hook = nullptr;
    uint64_t epoch = 0;
    uint64_t arrays = 0;
    int64_t send_count = 0;
    int64_t recv_count = 0;
    MPI_Datatype send_type{};
    MPI_Datatype recv_type{};
    MPI_Op op{};
    MPI_Comm comm{};
    int root = 0;

    RawCall() = default;
    RawCall(const Invocation& invocation, const Arguments& arguments)
        : site{invocation.site},
          hook{invocation.hook},
          epoch{handle_epoch.load(std::memory_order_relaxed)},
          arrays{outer_arrays(*invocation.thread)},
          send_count{arguments.send.count},
          recv_count{arguments.recv.count},
          send_type{arguments.send.type},
          recv_type{arguments.recv.type},
          op{arguments.op},
          comm{arguments.comm},
          root{arguments.root} {}

    [[gnu::always_inline]] bool operator==(const RawCall&) const = default;
    [[nodiscard]] uint8_t slot() const {
        const uint64_t mixed = site + arrays + to_word(comm) + (send_count << 12) + (to_word(root) << 32);
        return (mixed * 0x9e3779b97f4a7c15) >> 56;
    }
    // Without the epoch, so that a call takes the place of its outdated self.
    [[nodiscard]] uint64_t key() const;
};

// Its size is a power of two, which makes indexing cheap.
struct alignas(32) RecentCall {
    RawCall raw;
    bool with_driver = false;  // CUDA was loaded, so even the same address may be other memory next time
    Addresses addresses;
    KnownCall* known_call = nullptr;

    // Whether these, with the same raw arguments, give the same fingerprint.
    [[nodiscard, gnu::always_inline]] bool holds_for(const Arguments& arguments, DeviceMemo& devices,
                                                     uint64_t ticks) const {
        const Addresses at{arguments.send.address, arguments.recv.address};
        if (addresses != at || with_driver) [[unlikely]] {
            if (!holds_at(at, devices, ticks)) return false;
        }
        if (known_call->vectors) [[unlikely]] {
            if (!known_call->vectors->equal(vector_places(arguments))) return false;
        }
        return !overlaps_pending(known_call->description, at);
    }
    [[nodiscard]] bool holds_at(Addresses at, DeviceMemo& devices, uint64_t ticks) const;
};

// One thread's. A known call lasts while a call is in progress on the thread; hold it in a Shared for longer.
class KnownCalls {
public:
    // A call that the thread has made lately, or null. This is the usual path, and takes a few comparisons.
    [[nodiscard, gnu::always_inline]] KnownCall* repeated(const Invocation& invocation, const Arguments& arguments) {
        const RawCall raw{invocation, arguments};
        const RecentCall& recent = recent_[raw.slot()];
        if (recent.raw != raw || invocation.thread->has_annotated_arrays) [[unlikely]]
            return nullptr;
        return recent.holds_for(arguments, devices_, invocation.ticks) ? recent.known_call : nullptr;
    }
    [[nodiscard]] KnownCall& of(const Invocation& invocation, const Arguments& arguments);
    [[nodiscard]] KnownCall& of(const Invocation& invocation, MpiCommPtr comm, Description description);

private:
    [[nodiscard]] const RecentCall* recall(const Invocation& invocation, const Arguments& arguments, uint64_t key);
    [[nodiscard]] KnownCall& learn(const Invocation& invocation, const Arguments& arguments, uint64_t key);
    [[nodiscard]] KnownCall& announced(Invocation invocation, const Arguments& arguments, MpiCommPtr comm,
                                       const Announcement& announcement);
    void forget_if_full(const Invocation& invocation);

    std::array<RecentCall, 256> recent_;
    DeviceMemo devices_;
    // By RawCall::key. A call with count vectors is also under that key with its counts, since they may take turns.
    std::unordered_map<uint64_t, RecentCall> by_arguments_;
    std::unordered_map<uint64_t, Shared<KnownCall>> by_fingerprint_;
    size_t vector_bytes_ = 0;
};

}  // namespace lockstep::capture
