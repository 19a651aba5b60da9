#include "capture/nccl/graphs.hpp"

#include <dlfcn.h>

#include "capture/nccl/profiled_comm.hpp"

namespace lockstep::nccl {
namespace {

// Null until the communicator has launched a call.
std::shared_ptr<ProfiledComm> profiled_comm_of(const HookedCall& call) {
    return ProfiledComm::find(progress().comm_with(call.handle));
}

// Without API events, a replay is known by its arguments alone.
void expect_replays(const HookedCall& call) {
    static Real<CommCount> count{"ncclCommCount"};
    auto comm = profiled_comm_of(call);
    if (comm && comm->facts.size == 0) {
        ProfiledComm::Facts facts = comm->facts;
        comm = count(call.caller, call.handle, &facts.size) == Result::success ? comm->with(facts) : nullptr;
    }
    if (!comm) return note_unseen_replays(Unseen::before_api_events);
    comm->expect_replays(signature_of(*call.arguments), comm->capture(*call.arguments, call.caller));
}

void expect_plain_call(const HookedCall& call) {
    if (const auto comm = profiled_comm_of(call)) comm->expect_plain_call(signature_of(*call.arguments));
}

}  // namespace

bool is_capturing(Stream* stream) {
    // The default stream cannot be captured.
    if (stream == nullptr) return false;
    using IsCapturing = int(Stream*, int* status);
    // NCCL has loaded the driver by now.
    static auto* const ask = [] {
        void* const driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
        return reinterpret_cast<IsCapturing*>(dlsym(driver != nullptr ? driver : RTLD_DEFAULT, "cuStreamIsCapturing"));
    }();
    int status = 0;
    return ask != nullptr && ask(stream, &status) == 0 && status != 0;
}

bool goes_into_graph(const HookedCall& call, Stream* stream) {
    const bool captured = is_capturing(stream);
    if (captured) expect_late_launches();
    if (HookedCall::current() != &call || plugin_version >= first_version_with_api_events) return captured;
    if (plugin_version != 0) {
        captured ? expect_replays(call) : expect_plain_call(call);
    } else if (captured) {
        note_unseen_replays(Unseen::without_plugin);
    }
    return captured;
}

void note_captured(const PostedMessage& message) {
    message.end(MessageState::released);
    recorder().gap({GapKind::detail,
                    "Sends and receives in a CUDA graph are recorded once, when they are captured. Those between the "
                    "same two ranks are then not compared."});
}

void note_unseen_replays(Unseen why) {
    constexpr const char* texts[] = {
        "Replays of CUDA graphs are not recorded without Lockstep's profiler plugin. It needs NCCL 2.26 or later, and "
        "lockstep run switches it on unless there is another.",
        "Replays of an all-to-all, gather or scatter in a CUDA graph are not recorded.",
        "Some replays of CUDA graphs are not recorded. NCCL tells them from other calls only from 2.28 on."};
    recorder().gap({GapKind::untraced, texts[static_cast<size_t>(why)]});
}

}  // namespace lockstep::nccl
