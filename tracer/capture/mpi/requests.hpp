#pragma once

#include <mpi.h>

#include <atomic>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "capture/mpi/messages.hpp"
#include "capture/mpi/vectors.hpp"

// The requests that the program holds, from the call that starts each to the one that completes it.
namespace lockstep::capture {

struct CollectiveRequest {
    std::shared_ptr<KnownCall> known_call;  // null if the call is not recorded
    Addresses addresses;
    Call call;
    Payload payload;
    KeptVectors vectors;
    bool vectors_checked = false;  // by a Wait that will complete it
    // Then nothing tells which Wait gives its buffers back to the program.
    std::atomic<bool> shares_handle = false;
    MpiCommPtr made;  // a persistent request's own comm end, or what Comm_idup makes
    MPI_Comm made_handle = MPI_COMM_NULL;
};

void add_request(const MPI_Request* handle, std::unique_ptr<CollectiveRequest> collective, bool persistent = false);
// The messages are moved from. Either may be false, and only Isendrecv has the second.
void add_request(const MPI_Request* handle, PendingMessage& message, PendingMessage* second, bool persistent);
// Records the start of a persistent request.
void start_request(const Invocation& invocation, const MPI_Request* handle);
// Before a Wait for all of these, in which MPI may well crash on arrays that have changed.
void check_vectors_before_wait(std::span<const MPI_Request> handles);
// `handle` is what `place` held before it was completed or freed.
void complete_request(MPI_Request handle, const MPI_Request* place, const Outcome& outcome);
// The operation is over, but the program still holds the request.
void note_request_done(MPI_Request handle, const MPI_Status* status);
void cancel_request(const MPI_Request* place);
void free_request(const MPI_Request* place);

// Lists what these requests wait for. False if some are not known.
bool list_targets(std::span<const MPI_Request> handles, PendingTargets& pending);
// The same for any thread to call, while a RequestsShared exists. `handles` is a copy of `places`, which MPI may be
// writing to.
bool list_targets(std::span<const MPI_Request> handles, const MPI_Request* places,
                  const std::function<void(const Awaited&)>& add);

class RequestsShared {
public:
    RequestsShared();
    ~RequestsShared();
    RequestsShared(const RequestsShared&) = delete;
    RequestsShared& operator=(const RequestsShared&) = delete;
};

}  // namespace lockstep::capture
