#include "capture/nccl/messages.hpp"

#include <utility>

#include "capture/front/call_sites.hpp"
#include "model/hash.hpp"

namespace lockstep::nccl {
namespace {

// More than a host can queue ahead of its GPU.
constexpr size_t most_sends_under_way = 4096;

// A plain pointer, which stays valid while a thread's destructors make their last calls.
constinit thread_local PostedMessage* handed_over = nullptr;

std::string flaw_of(const MessageArguments& given, int size) {
    if (given.peer >= 0 && given.peer < size) return "";
    return "the peer " + std::to_string(given.peer) + ", but the ranks are 0 to " + std::to_string(size - 1);
}

}  // namespace

Direction PostedMessage::direction() const {
    return as->context.fingerprint.recv ? Direction::receive : Direction::send;
}

bool PostedMessage::travels() const {
    const spool::Context& context = as->context;
    const bool has_peer = as->comm_end && as->comm_end->spooled && envelope.peer != as->comm_end->spooled->member;
    return has_peer && envelope.count != 0 && context.fingerprint.flaw.empty();
}

void PostedMessage::end(MessageState state) const {
    // An empty one has no weight to give back.
    if (state == MessageState::cancelled && envelope.count == 0) state = MessageState::failed;
    if (call && recorder().recording()) recorder().end_message(call, *as, {.state = state, .posted = envelope});
}

void PostedMessage::note_accepted() const { end(envelope.count == 0 ? MessageState::done : MessageState::queued); }

// What NCCL has refused reaches no peer, and so must take no place in the order. A flaw says that already.
void PostedMessage::fail(const CallError& error) const {
    if (!call) return;
    recorder().fail(call, error);
    const bool refused = error.error_class == ErrorClass::argument && as->context.fingerprint.flaw.empty();
    end(refused ? MessageState::cancelled : MessageState::failed);
}

capture::PreparedPtr prepare(NcclComm& comm, const MessageArguments& given, const void* caller) {
    const Device device = given.buffer != nullptr ? recorder().device_of(given.buffer) : Device{};
    std::string flaw = flaw_of(given, comm.size);
    capture::PreparedPtr& prepared =
        comm.place_for(hash_of(given.direction, given.dtype, hash_text(flaw), device.memory, device.ordinal,
                               capture::recorder().thread_log().number, capture::path_key(caller)));
    if (prepared) return prepared;
    const bool sends = given.direction == Direction::send;
    Fingerprint arguments{.api = Api::nccl, .only_enqueued = true};
    arguments.flaw = std::move(flaw);
    (sends ? arguments.send : arguments.recv) =
        Buffer{.count = 1, .type = basic_datatype(given.dtype), .device = device};
    return prepared = recorder().prepare_message(comm.comm_end, sends ? "ncclSend" : "ncclRecv", std::move(arguments),
                                                 {.return_address = caller});
}

PostedMessage post(capture::PreparedPtr as, int peer, size_t count) {
    if (!as) return {};
    const capture::Envelope envelope{.peer = peer, .count = static_cast<int64_t>(count)};
    const capture::Call call = recorder().post(*as, envelope);
    return {call, std::move(as), envelope};
}

PostedMessage post(NcclComm& comm, const MessageArguments& given, const void* caller) {
    const std::lock_guard lock{comm.mutex};
    PostedMessage message = post(prepare(comm, given, caller), given.peer, given.count);
    if (given.direction == Direction::receive) return message;
    if (comm.latest_sends.size() == most_sends_under_way) comm.latest_sends.pop_front();
    comm.latest_sends.push_back(message.call);
    return message;
}

void give_up_sends(NcclComm& comm) {
    const std::lock_guard lock{comm.mutex};
    for (const capture::Call send : std::exchange(comm.latest_sends, {})) capture::recorder().note_cancelling(send);
}

void hand_over(PostedMessage message) {
    delete std::exchange(handed_over, message ? new PostedMessage{std::move(message)} : nullptr);
}

PostedMessage take_handed_over() {
    const std::unique_ptr<PostedMessage> taken{std::exchange(handed_over, nullptr)};
    return taken ? std::move(*taken) : PostedMessage{};
}

}  // namespace lockstep::nccl
