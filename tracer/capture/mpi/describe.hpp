#pragma once

#include <cstdint>
#include <optional>

#include "capture/front/back_end.hpp"
#include "capture/mpi/arguments.hpp"
#include "capture/mpi/communicators.hpp"

namespace lockstep::capture {

struct Addresses {
    const void* send = nullptr;
    const void* recv = nullptr;
    bool operator==(const Addresses&) const = default;
};

struct ByteRange {
    uintptr_t begin = 0;
    uintptr_t end = 0;

    [[nodiscard]] bool empty() const { return begin >= end; }
    [[nodiscard]] bool overlaps(const ByteRange& other) const {
        return !empty() && !other.empty() && begin < other.end && other.begin < end;
    }
};

// The memory that a call reads, or that it writes, apart from where the buffers lie.
struct Access {
    std::optional<Buffer> buffer;
    bool in_recv_buffer = false;
    int64_t offset = 0;
    int32_t peers = 0;  // as in Region
    bool blocks_adjoin = false;
    Bounds solid;  // bytes that are certainly touched, though not always all of them

    [[nodiscard]] uintptr_t start(Addresses at) const {
        return reinterpret_cast<uintptr_t>(in_recv_buffer ? at.recv : at.send) + offset;
    }
    [[nodiscard]] ByteRange certain_range(Addresses at) const {
        return {start(at) + solid.lower, start(at) + solid.upper()};
    }
    [[nodiscard]] Region region(Addresses at) const {
        return {reinterpret_cast<const void*>(start(at)), buffer ? &*buffer : nullptr, peers, blocks_adjoin};
    }
};

struct Description {
    Fingerprint call;
    Access input;
    Access output;
    // What CUDA said of the two addresses; Memory::unknown where it was not asked.
    Device at_send;
    Device at_recv;

    [[nodiscard]] bool aliased_at(Addresses at) const {
        if (call.in_place || !input.buffer || !output.buffer) return false;
        return input.certain_range(at).overlaps(output.certain_range(at)) || (at.send == at.recv && has_same_items());
    }
    // With gaps in the type, only the very same items are certain to overlap.
    [[nodiscard]] bool has_same_items() const;
};

// Reads the significant arguments, and only those. `comm` is null for MPI_COMM_NULL.
[[nodiscard]] Description describe(Op op, Form form, const Arguments& arguments, const MpiComm* comm,
                                   const Thread& thread);
// A message's buffer. Asking CUDA where it lies is slow, and done only if `with_device`.
[[nodiscard]] Buffer describe_message(const void* address, int64_t count, MPI_Datatype type, const Array* array,
                                      bool with_device);

}  // namespace lockstep::capture
