#pragma once

#include <mpi.h>

#include <atomic>
#include <memory>

#include "capture/mpi/messages.hpp"

namespace lockstep::capture {

// What only some nonblocking collectives need.
struct CollectiveDetail {
    Payload payload;
    MpiCommPtr made;  // a persistent request's own comm end, or what Comm_idup makes
    MPI_Comm made_handle = MPI_COMM_NULL;
};

// Something that the program holds a request for: a collective, or one or two messages.
struct Request {
    const MPI_Request* place = nullptr;  // where the program got the handle
    bool persistent = false;
    bool active = false;
    bool is_collective = false;
    uint64_t merged = 0;  // earlier messages that it also stands for
    // Among those with its handle.
    Request* older = nullptr;
    Request* newer = nullptr;

    PendingMessage message;
    std::unique_ptr<PendingMessage> second_message;  // only Isendrecv has one

    Shared<KnownCall> known_call;  // null if the collective is not recorded
    Call call;
    Addresses addresses;
    // Then nothing tells which Wait gives its buffers back to the program.
    std::atomic<bool> shares_handle = false;
    bool vectors_checked = false;  // by a Wait that will complete it
    Shared<KeptVectors> vectors;
    VectorPlaces vector_places{};
    std::unique_ptr<CollectiveDetail> made_detail;

    [[nodiscard]] CollectiveDetail& detail() {
        if (!made_detail) made_detail = std::make_unique<CollectiveDetail>();
        return *made_detail;
    }
};

// Gives a request to a thread's spare ones.
struct Recycle {
    MpiThread* thread = nullptr;

    [[gnu::always_inline]] void operator()(Request* request) const {
        constexpr uint32_t most_spare = 1024;
        if (request->is_collective) {
            request->is_collective = false;
            request->known_call = {};
            request->vectors = {};
            if (request->made_detail) [[unlikely]]
                request->made_detail.reset();
        } else {
            request->message.forget();
            if (request->second_message) [[unlikely]]
                request->second_message.reset();
        }
        if (thread->spare_request_count == most_spare) [[unlikely]]
            return destroy(request);
        request->older = std::exchange(thread->spare_requests, request);
        ++thread->spare_request_count;
    }
    [[gnu::noinline]] static void destroy(Request* request) { delete request; }
};
using RequestPtr = std::unique_ptr<Request, Recycle>;

// One that stands for nothing yet.
[[nodiscard, gnu::always_inline]] inline RequestPtr new_request(const Invocation& invocation) {
    MpiThread& thread = mpi_thread(invocation);
    if (thread.spare_requests == nullptr) [[unlikely]]
        return {new Request, {&thread}};
    --thread.spare_request_count;
    return {std::exchange(thread.spare_requests, thread.spare_requests->older), {&thread}};
}

// The known call is null for one that is not recorded.
[[nodiscard, gnu::always_inline]] inline RequestPtr new_request(const Invocation& invocation, KnownCall* known_call,
                                                                Call call, Addresses addresses = {}) {
    RequestPtr request = new_request(invocation);
    request->is_collective = true;
    if (known_call != nullptr) request->known_call = Shared<KnownCall>::again(*known_call);
    request->call = call;
    request->addresses = addresses;
    request->shares_handle.store(false, std::memory_order_relaxed);
    request->vectors_checked = false;
    return request;
}

}  // namespace lockstep::capture
