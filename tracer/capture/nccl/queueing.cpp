#include "capture/nccl/queueing.hpp"

#include <utility>

#include "capture/nccl/group.hpp"
#include "model/hash.hpp"
#include "spool/clock.hpp"

namespace lockstep::nccl {
namespace {

constinit std::atomic<bool> launches_may_be_late = false;
constinit thread_local QueuedCall queueing;
constinit thread_local const HookedCall* hooked_call = nullptr;

}  // namespace

constinit std::atomic<int> plugin_version = 0;

void expect_late_launches() { launches_may_be_late.store(true, std::memory_order_relaxed); }

void QueuedCall::end() const {
    if (tracked == 0) return recorder().exit(call);
    progress().returned(tracked, returned_ns ? *returned_ns : spool::monotonic_ns(), launches_may_be_late);
}

void QueuedCall::fail(const CallError& error) const {
    if (tracked != 0) progress().failed(tracked);
    recorder().fail(call, error);
    recorder().exit(call);
}

void begin_queueing(capture::Call call) {
    hand_over({});
    queueing = {.call = call};
}

QueuedCall end_queueing() { return std::exchange(queueing, {}); }

Id queueing_call() {
    if (queueing.call && queueing.tracked == 0) queueing.tracked = progress().track(queueing.call);
    return queueing.tracked;
}

HookedCall::HookedCall(Comm* comm, const Arguments* collective, const void* return_address)
    : handle{comm}, arguments{collective}, caller{return_address} {
    if (hooked_call == nullptr) hooked_call = this;
}

HookedCall::~HookedCall() {
    if (hooked_call == this) hooked_call = nullptr;
}

const HookedCall* HookedCall::current() { return hooked_call; }

void HookedCall::announce(uint64_t signature) const {
    if (hooked_call != this || plugin_version == 0 || plugin_version >= first_version_with_api_events) return;
    if (const Id call = message != 0 ? message : queueing_call()) progress().expect_launch(call, signature, handle);
}

// NCCL turns some counts into bytes.
uint64_t signature_of(const Arguments& given) {
    return hash_of(given.op, reinterpret_cast<uintptr_t>(given.send), reinterpret_cast<uintptr_t>(given.recv),
                   given.count * info(given.dtype).bytes);
}

uint64_t signature_of(Direction direction, const void* buffer, int peer) {
    return hash_of(direction, reinterpret_cast<uintptr_t>(buffer), peer, 0);
}

}  // namespace lockstep::nccl

namespace lockstep::capture {

void ProcessRecorder::begin_queueing(Call call) noexcept { nccl::begin_queueing(call); }

void ProcessRecorder::end_queueing(Call call) noexcept {
    nccl::QueuedCall queued = nccl::end_queueing();
    if (queued.tracked == 0 || queued.call.index != call.index) return exit(call);
    queued.returned_ns = spool::monotonic_ns();
    safely([&] { nccl::end_with_group(queued); });
}

void ProcessRecorder::look_at_devices() noexcept {
    if (nccl::plugin_version != 0) nccl::progress().look();
}

void ProcessRecorder::await_devices() noexcept {
    if (nccl::plugin_version != 0) nccl::progress().await_reports();
}

void ProcessRecorder::leave_devices() noexcept {
    await_devices();
    if (nccl::plugin_version != 0) safely([] { nccl::progress().before_exit(); });
}

}  // namespace lockstep::capture
