// ncclSend and ncclRecv.
#include "capture/nccl/graphs.hpp"
#include "capture/nccl/group.hpp"

namespace lockstep::nccl {
namespace {

// An outer layer may have posted the message, or may be making one of its collectives of it.
template <typename Signature, typename Data>
Result traced(Real<Signature>& real, const void* caller, Direction direction, Data* data, size_t count, DataType type,
              int peer, Comm* handle, Stream* stream) {
    HookedCall hooked{handle, nullptr, caller};
    PostedMessage own;
    attempt([&] {
        if (HookedCall::current() != &hooked) return;
        const PostedMessage outer = take_handed_over();
        const NcclCommPtr comm = seen_from_above() ? nullptr : find_communicator(handle);
        if (comm) own = post(*comm, {direction, data, count, dtype_of(type), peer}, caller);
        const PostedMessage& message = seen_from_above() ? outer : own;
        if (message && is_capturing(stream)) {
            note_captured(message);
        } else if (message && plugin_version != 0) {
            hooked.message = progress().expect_message(message);
        }
        hooked.announce(signature_of(direction, data, peer));
    });
    const Result result = real(caller, data, count, type, peer, handle, stream);
    attempt([&] {
        if (result == Result::in_progress) expect_late_launches();
        end_posted({own, hooked.message}, result, caller);
    });
    return result;
}

}  // namespace

LOCKSTEP_NCCL_HOOK ncclSend(const void* data, size_t count, DataType type, int peer, Comm* comm, Stream* stream) {
    static Real<Send> real{__func__};
    return traced(real, __builtin_return_address(0), Direction::send, data, count, type, peer, comm, stream);
}

LOCKSTEP_NCCL_HOOK ncclRecv(void* data, size_t count, DataType type, int peer, Comm* comm, Stream* stream) {
    static Real<Recv> real{__func__};
    return traced(real, __builtin_return_address(0), Direction::receive, data, count, type, peer, comm, stream);
}

}  // namespace lockstep::nccl
