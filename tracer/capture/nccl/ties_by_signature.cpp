#include "capture/nccl/profiler_events.hpp"
#include "capture/nccl/queueing.hpp"

namespace lockstep::nccl::profiler {
namespace {

// The call that a hook has announced, or else the one that the thread is in; or 0.
Id call_behind(ProfiledComm& comm, uint64_t signature) {
    Id call = progress().take_expected(comm.id, signature);
    if (call == 0) call = queueing_call();
    if (const HookedCall* const hooked = HookedCall::current(); call == 0 && hooked != nullptr)
        progress().note_handle(comm.id, hooked->handle);
    if (call != 0 || recorder().outer_call().suppressed > depth_in_nccl) comm.is_hooked = true;
    return call;
}

}  // namespace

Handle launch_orphan(ProfiledComm& comm, const Coll& event, Channels channels, const void* caller) {
    const Arguments given = arguments_of(event.function, event.count, event.datatype, event.root);
    const uint64_t signature = signature_of({given.op, event.send, event.recv, given.count, given.dtype});
    if (const Id captured = comm.replayed_by(signature, depth_in_nccl > 0))
        return launch_new_call(comm, comm.enter_replay(captured), channels);
    if (const Id call = call_behind(comm, signature)) return launch_call(comm, call, channels);
    // It is a replay that was given up, or a recorded call whose launch came too late.
    if (comm.is_hooked) return {};
    if (comm.facts.size > 0) return launch_new_call(comm, comm.enter(given, caller), channels);
    const auto sized = comm.with_size_of_job();
    return sized ? launch_new_call(*sized, sized->enter(given, caller), channels) : Handle{};
}

Handle launch_orphan(ProfiledComm& comm, const P2p& event, Channels channels, const void* caller) {
    const MessageArguments given = arguments_of(event);
    if (const Id call = call_behind(comm, signature_of(given.direction, event.buffer, event.peer)))
        return launch_call(comm, call, channels);
    // An outer layer's batch is launched after its calls have returned.
    if (take_handed_over()) comm.is_hooked = true;
    if (comm.is_hooked) return launch_transfer(comm, transfer_here(caller), event, channels);
    const auto record = [&](ProfiledComm& on) {
        return launch_new_message(on, on.post(on.note_line(given, caller), given), channels);
    };
    if (comm.facts.size > 0) return record(comm);
    const auto sized = comm.with_size_of_job();
    return sized ? record(*sized) : Handle{};
}

}  // namespace lockstep::nccl::profiler
