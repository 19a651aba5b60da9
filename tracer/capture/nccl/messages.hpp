#pragma once

#include "capture/nccl/communicators.hpp"

// Sends and receives, from their posting to their end.
namespace lockstep::nccl {

// An ncclSend or an ncclRecv, as a hook or the profiler plugin sees it.
struct MessageArguments {
    Direction direction = Direction::send;
    const void* buffer = nullptr;  // null where the plugin is the source
    size_t count = 0;
    Dtype dtype = Dtype::unknown;
    int peer = 0;
};

// False if it was not recorded; its functions then do nothing.
struct PostedMessage {
    capture::Call call;
    capture::PreparedPtr as;
    capture::Envelope envelope;

    explicit operator bool() const { return static_cast<bool>(call); }
    [[nodiscard]] Direction direction() const;
    // Whether a kernel carries it to or from another rank. No other is reported on.
    [[nodiscard]] bool travels() const;

    // A message that has ended for good stays as it is.
    void end(MessageState state) const;
    void note_accepted() const;
    void fail(const CallError& error) const;
};

// For a call that the thread is in, from this return address. Hold the communicator's lock.
[[nodiscard]] capture::PreparedPtr prepare(NcclComm& comm, const MessageArguments& given, const void* caller);
// On any thread.
[[nodiscard]] PostedMessage post(capture::PreparedPtr as, int peer, size_t count);
[[nodiscard]] PostedMessage post(NcclComm& comm, const MessageArguments& given, const void* caller);
// The program gives up what is under way on the communicator, so a send may stay without its receive.
void give_up_sends(NcclComm& comm);

// The message that this thread is about to give to NCCL. It is kept until it is taken, or another comes.
void hand_over(PostedMessage message);
[[nodiscard]] PostedMessage take_handed_over();

}  // namespace lockstep::nccl
