#include "replay/executor/mpi/messages.hpp"

#include "model/error.hpp"
#include "replay/executor/mpi/types.hpp"

// Makes the call with the classic function or with the large-count one, as the suffix says.
#define POST(suffix, count)                                                                                \
    (receives                        ? call(count, MPI_Irecv##suffix, MPI_Recv##suffix, MPI_STATUS_IGNORE) \
     : mode == SendMode::synchronous ? call(count, MPI_Issend##suffix, MPI_Ssend##suffix)                  \
     : mode == SendMode::buffered    ? call(count, MPI_Ibsend##suffix, MPI_Bsend##suffix)                  \
                                     : call(count, MPI_Isend##suffix, MPI_Send##suffix))

namespace lockstep::replay {

MpiMessages::MpiMessages(const Plan& plan, int32_t rank) : plan_{plan} {
    const int32_t bytes = plan.buffered_bytes(rank);
    if (bytes == 0) return;
    // Only the pages that MPI writes to take memory.
    attached_.emplace(Footprint{.span = {0, bytes}}, 0);
    MPI_Buffer_attach(attached_->origin(), bytes);
}

int MpiMessages::post(Step end, void* address, MPI_Comm comm) {
    const Envelope& envelope = plan_.call_of(end).envelope;
    const Fingerprint& arguments = plan_.arguments[plan_.call_of(end).passed];
    const Buffer& buffer = *arguments.send;
    const bool receives = end.call == receiving_end;
    const SendMode mode = envelope.mode;
    const auto call = [&](auto count, auto nonblocking, auto blocking, auto... status) -> int {
        MPI_Datatype type = mpi_type(buffer.type);
        const int peer = envelope.peer.value_or(MPI_ANY_SOURCE);
        const int tag = envelope.tag.value_or(MPI_ANY_TAG);
        if (arguments.form == Form::blocking) return blocking(address, count, type, peer, tag, comm, status...);
        return nonblocking(address, count, type, peer, tag, comm, &requests_[{end.collective, end.call}]);
    };
    if (buffer.count == static_cast<int>(buffer.count)) return POST(, static_cast<int>(buffer.count));
#if MPI_VERSION >= 4
    return POST(_c, MPI_Count{buffer.count});
#else
    throw Error{"this MPI takes no count of over 32 bits; try the other with --mpi"};
#endif
}

int MpiMessages::wait(Step end) {
    return MPI_Wait(&requests_.extract({end.collective, end.call}).mapped(), MPI_STATUS_IGNORE);
}

}  // namespace lockstep::replay
