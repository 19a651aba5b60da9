// Point-to-point calls are not recorded. Only what a thread is blocked on shows, while it is.
#include "capture/mpi/requests.hpp"
#include "capture/mpi/traced_call.hpp"
#include "capture/mpi/waiting.hpp"

namespace lockstep::capture {
namespace {

const MpiCommPtr& communicator_for(const Invocation& invocation, MPI_Comm handle) {
    static const MpiCommPtr none;
    if (is_suppressed(invocation)) return none;
    MpiThread& thread = mpi_thread(invocation);
    const uint64_t epoch = handle_epoch.load(std::memory_order_relaxed);
    if (thread.last_handle != handle || thread.last_epoch != epoch) {
        thread.last_comm = find_communicator(handle);
        thread.last_handle = handle;
        thread.last_epoch = epoch;
    }
    return thread.last_comm;
}

Awaited message(WaitKind kind, const MpiComm& comm, int peer, int tag) {
    return {.kind = kind,
            .peer = comm.members->world_rank_of_peer(peer),
            .tag = tag == MPI_ANY_TAG ? -1 : tag,
            .comm_end = comm.comm_end.get()};
}

// Either peer may be MPI_PROC_NULL.
int exchange(Invocation& invocation, int destination, int send_tag, int source, int receive_tag, MPI_Comm handle) {
    const MpiComm* comm = communicator_for(invocation, handle).get();
    if (comm == nullptr) return invocation.forward();
    std::array<Awaited, 2> targets;
    size_t count = 0;
    if (source != MPI_PROC_NULL) targets[count++] = message(WaitKind::receive, *comm, source, receive_tag);
    if (destination != MPI_PROC_NULL) targets[count++] = message(WaitKind::send, *comm, destination, send_tag);
    Waiting waiting{invocation};
    // One half of a Sendrecv may be done, and MPI does not tell which. So it is stuck only if both peers are.
    if (count > 0) waiting.show({targets.data(), count}, count == 2);
    return invocation.forward();
}

// Counts are never read, so one hook serves both forms.
using Count = Word;
using Data = const void*;
using Type = MPI_Datatype;

int send(Invocation& invocation, Data, Count, Type, int destination, int tag, MPI_Comm comm) {
    return exchange(invocation, destination, tag, MPI_PROC_NULL, 0, comm);
}

int probe(Invocation& invocation, int source, int tag, MPI_Comm comm) {
    return exchange(invocation, MPI_PROC_NULL, 0, source, tag, comm);
}

int receive(Invocation& invocation, Data, Count, Type, int source, int tag, MPI_Comm comm) {
    return probe(invocation, source, tag, comm);
}

int send_and_replace(Invocation& invocation, Data, Count, Type, int destination, int send_tag, int source,
                     int receive_tag, MPI_Comm comm) {
    return exchange(invocation, destination, send_tag, source, receive_tag, comm);
}

int send_and_receive(Invocation& invocation, Data, Count, Type, int destination, int send_tag, Data, Count, Type,
                     int source, int receive_tag, MPI_Comm comm) {
    return exchange(invocation, destination, send_tag, source, receive_tag, comm);
}

template <WaitKind kind, bool persistent>
int post(Invocation& invocation, Data, Count, Type, int peer, int tag, MPI_Comm handle, const MPI_Request* request) {
    const int code = invocation.forward();
    if (code != MPI_SUCCESS) return code;
    if (const MpiCommPtr& comm = communicator_for(invocation, handle)) {
        // A request to MPI_PROC_NULL is known, and never active.
        add_request(request, {.persistent = persistent && peer != MPI_PROC_NULL,
                              .active = !persistent && peer != MPI_PROC_NULL,
                              .message = message(kind, *comm, peer, tag),
                              .comm = comm});
    }
    return code;
}

constexpr HookRow counted(Handler handler, std::string_view name) {
    return {.handler = handler, .large_count_handler = handler, .name = name};
}

constexpr HookRow rows[] = {
    counted(handle<send>, "Send"),
    counted(handle<send>, "Ssend"),
    counted(handle<send>, "Rsend"),
    counted(handle<receive>, "Recv"),
    counted(handle<send_and_receive>, "Sendrecv"),
    counted(handle<send_and_replace>, "Sendrecv_replace"),
    counted(handle<post<WaitKind::send, false>>, "Isend"),
    counted(handle<post<WaitKind::send, false>>, "Issend"),
    counted(handle<post<WaitKind::send, false>>, "Irsend"),
    counted(handle<post<WaitKind::receive, false>>, "Irecv"),
    counted(handle<post<WaitKind::send, true>>, "Send_init"),
    counted(handle<post<WaitKind::send, true>>, "Ssend_init"),
    counted(handle<post<WaitKind::send, true>>, "Rsend_init"),
    counted(handle<post<WaitKind::receive, true>>, "Recv_init"),
    {.handler = handle<probe>, .name = "Probe"},
    {.handler = handle<probe>, .name = "Mprobe"},
};

}  // namespace

void attach_point_to_point_hooks() { attach(rows); }

}  // namespace lockstep::capture
