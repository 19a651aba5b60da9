#pragma once

#include <optional>

#include "capture/nccl/profiled_comm.hpp"
#include "capture/nccl/profiler_abi.hpp"

// What the profiler plugin does at the start of each event. A launch (a Coll or P2p event) is the parent of its
// kernel's channels, which NCCL's proxy thread reports. It may come on another thread than its call, and comes again at
// each replay of a graph. `caller` is a return address in NCCL.
namespace lockstep::nccl::profiler {

// What NCCL holds for an event, in the place of a pointer. So no event owns memory, and none can outlive it.
class Handle {
public:
    enum Kind : uint8_t { none, unused, group, call, captured, line, transfer, launch, channel };

    Handle() = default;
    Handle(Kind kind, Id id) : word_{id == 0 ? 0 : id << kind_bits | kind} {}
    explicit Handle(void* pointer) : word_{reinterpret_cast<uintptr_t>(pointer)} {}

    [[nodiscard]] Kind kind() const { return static_cast<Kind>(word_ & ((1 << kind_bits) - 1)); }
    [[nodiscard]] Id id() const { return word_ >> kind_bits; }
    [[nodiscard]] void* pointer() const { return reinterpret_cast<void*>(word_); }

private:
    static constexpr int kind_bits = 4;
    uintptr_t word_ = 0;
};

// How many channels will report: 0 if NCCL does not say, and nothing if there may be none.
using Channels = std::optional<int>;
constexpr int uncounted = 0;

// Reading events, in profiler_events.cpp.
[[nodiscard]] Arguments arguments_of(const char* function, size_t count, const char* datatype, int root);
// Nothing for a part of an all-to-all, a gather or a scatter.
[[nodiscard]] std::optional<MessageArguments> arguments_of(const P2pApi& event);
[[nodiscard]] MessageArguments arguments_of(const P2p& event);
[[nodiscard]] Channels channels_of(const Coll& event);
[[nodiscard]] Channels channels_of(const P2p& event, int rank, int count);

[[nodiscard]] Handle launch_call(const ProfiledComm& comm, Id call, Channels channels);
// For a call that is first heard of at its launch.
[[nodiscard]] Handle launch_new_call(const ProfiledComm& comm, capture::Call entered, Channels channels);
// For a message that is first heard of at its launch. Launches are in the order in which messages meet, replays too.
[[nodiscard]] Handle launch_new_message(const ProfiledComm& comm, PostedMessage posted, Channels channels);
// These two are for one that is not recorded.
[[nodiscard]] Transfer transfer_here(const void* caller);
[[nodiscard]] Handle launch_transfer(const ProfiledComm& comm, Transfer transfer, const P2p& event, Channels channels);

// From version 5, an API event comes inside each call and is the parent of its launch. In ties_by_parent.cpp.
[[nodiscard]] Handle start_call(ProfiledComm& comm, const CollApi& event, const void* caller);
[[nodiscard]] Handle start_message(ProfiledComm& comm, const P2pApi& event, const void* caller);
void end_group_of_calls();
[[nodiscard]] Handle launch_child(ProfiledComm& comm, Handle parent, Channels channels);
[[nodiscard]] Handle launch_child(ProfiledComm& comm, Handle parent, const P2p& event, Channels channels);

// Before that, a launch is known only by its arguments and its thread. In ties_by_signature.cpp.
[[nodiscard]] Handle launch_orphan(ProfiledComm& comm, const Coll& event, Channels channels, const void* caller);
[[nodiscard]] Handle launch_orphan(ProfiledComm& comm, const P2p& event, Channels channels, const void* caller);

}  // namespace lockstep::nccl::profiler
