#pragma once

#include <mpi.h>

#include <functional>
#include <span>
#include <vector>

#include "capture/mpi/request.hpp"

// The requests that the program holds, from the call that starts each to the one that completes it.
namespace lockstep::capture {

// What a Wait waits for. The first `count` of the two lists go side by side.
struct PendingTargets {
    struct Source {
        uint32_t index = 0;  // among the requests of the call
        bool can_be_polled = true;
    };
    size_t count = 0;
    std::vector<Awaited> targets;
    std::vector<Source> sources;

    void make_room(size_t requests) {
        targets.resize(requests);
        sources.resize(requests);
    }
};

// The room that a Wait or a Test needs. All its lists have one length.
struct CompletionScratch {
    std::vector<MPI_Request> handles;
    std::vector<MPI_Status> statuses;
    PendingTargets pending;
};

// It takes the request, unless it throws.
void add_request(const MPI_Request* handle, RequestPtr& request, bool persistent = false);
// Records the start of a persistent request.
void start_request(const Invocation& invocation, const MPI_Request* handle);
// Before a Wait for all of these, in which MPI may well crash on arrays that have changed.
void check_vectors_before_wait(std::span<const MPI_Request> handles);
// `handle` is what `place` held before it was completed or freed.
void complete_request(MpiThread& thread, MPI_Request handle, const MPI_Request* place, const Outcome& outcome);
// The same for all of these. The outcome's status is the first of theirs, and the one at `last` came last, or else the
// first.
void complete_requests(MpiThread& thread, std::span<const MPI_Request> handles, const MPI_Request* places,
                       const Outcome& outcome, uint32_t last);
// The operation is over, but the program still holds the request.
void note_request_done(MpiThread& thread, MPI_Request handle, const MPI_Status* status);
void cancel_request(const MPI_Request* place);
void free_request(MpiThread& thread, const MPI_Request* place);

// Lists what these requests wait for, in lists that have room. False if some are not known.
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
