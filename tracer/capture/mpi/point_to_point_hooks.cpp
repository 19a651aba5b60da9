// The calls that send, receive and probe.
#include <mutex>
#include <unordered_map>

#include "capture/mpi/lasting.hpp"
#include "capture/mpi/requests.hpp"
#include "capture/mpi/waiting.hpp"

namespace lockstep::capture {
namespace {

using Data = const void*;
using Type = MPI_Datatype;
constexpr Direction send = Direction::send, receive = Direction::receive;

// Makes a blocking call for these messages, which have been posted, and returns how it went. The second may be false.
Outcome wait_for(Invocation& invocation, const PendingMessage& first, const PendingMessage& second = {}) {
    std::array<Awaited, 2> targets;
    first.describe(targets[0]);
    if (second) second.describe(targets[1]);
    const InCall in_call{mpi_thread(invocation), first.call()};
    Waiting waiting;
    // One half of a Sendrecv may be done, and MPI does not tell which. So it is stuck only if both peers are.
    waiting.show(invocation, {.any = static_cast<bool>(second),
                              .targets = {targets.data(), second ? size_t{2} : 1},
                              .call = first.prepared()});
    const int code = invocation.forward();
    return {.code = code, .waited = waiting.end(), .came_last = true};
}

template <typename Count>
int blocking_send(Invocation& invocation, Data data, Count count, Type type, int destination, int tag, MPI_Comm comm) {
    PendingMessage message{invocation, {send, data, count, type, destination, tag, comm}};
    if (!message) return invocation.forward();
    message.post(invocation);
    const Outcome outcome = wait_for(invocation, message);
    message.end(outcome);
    return outcome.code;
}

// Either may be false.
int exchange(Invocation& invocation, PendingMessage& sent, PendingMessage& received, size_t status_position) {
    if (!sent && !received) return invocation.forward();
    MPI_Status own;
    const MPI_Status* const status = with_status(invocation, status_position, &own);
    sent.post(invocation);
    received.post(invocation);
    Outcome outcome = received ? wait_for(invocation, received, sent) : wait_for(invocation, sent);
    // MPI does not tell which half an error is about.
    if (received && outcome.code != MPI_SUCCESS) sent.release();
    sent.end({.code = outcome.code, .waited = outcome.waited, .came_last = !received});
    outcome.status = status;
    received.end(outcome);
    return outcome.code;
}

template <typename Count>
int blocking_receive(Invocation& invocation, Data data, Count count, Type type, int source, int tag, MPI_Comm comm) {
    PendingMessage none, message{invocation, {receive, data, count, type, source, tag, comm}};
    return exchange(invocation, none, message, 6);
}

// The last argument is a status, or a request.
int exchange_in_form(Invocation& invocation, const MessageArguments& out, const MessageArguments& in, size_t last) {
    PendingMessage sent{invocation, out}, received{invocation, in};
    if (invocation.hook->form == Form::blocking) return exchange(invocation, sent, received, last);
    sent.post(invocation);
    received.post(invocation);
    const int code = invocation.forward();
    if (code == MPI_SUCCESS) {
        RequestPtr request = new_request(invocation);
        if (!received) std::swap(sent, received);
        request->message = std::move(received);
        if (sent) request->second_message = std::make_unique<PendingMessage>(std::move(sent));
        add_request(from_word<const MPI_Request*>(invocation.words[last]), request);
    } else {
        sent.end({code});
        received.end({code});
    }
    return code;
}

template <typename Count>
int send_and_receive(Invocation& invocation, Data out, Count out_count, Type out_type, int destination, int out_tag,
                     Data in, Count in_count, Type in_type, int source, int in_tag, MPI_Comm comm) {
    return exchange_in_form(invocation, {send, out, out_count, out_type, destination, out_tag, comm},
                            {receive, in, in_count, in_type, source, in_tag, comm}, 11);
}

template <typename Count>
int send_and_replace(Invocation& invocation, Data data, Count count, Type type, int destination, int out_tag,
                     int source, int in_tag, MPI_Comm comm) {
    return exchange_in_form(invocation, {send, data, count, type, destination, out_tag, comm},
                            {receive, data, count, type, source, in_tag, comm}, 8);
}

// Makes the call that gives a message its request.
[[gnu::always_inline]] inline int hand_out(Invocation& invocation, RequestPtr& request, const MPI_Request* handle) {
    const InCall in_call{mpi_thread(invocation), request->message.call()};
    const int code = invocation.forward();
    if (code != MPI_SUCCESS) {
        request->message.end({code});
    } else if (invocation.thread->outer.suppressed == 0) {
        add_request(handle, request, invocation.hook->form == Form::persistent_init);
    }
    return code;
}

template <Direction direction, typename Count>
[[gnu::always_inline]] inline int start_message(Invocation& invocation, Data data, Count count, Type type, int peer,
                                                int tag, MPI_Comm comm, const MPI_Request* handle) {
    RequestPtr request = new_request(invocation);
    PendingMessage& message = request->message;
    message.take(invocation, {direction, data, count, type, peer, tag, comm});
    // A persistent request with a flaw is never started.
    if (invocation.hook->form != Form::persistent_init || message.has_flaw()) message.post(invocation);
    return hand_out(invocation, request, handle);
}

MessageArguments probed(int source, int tag, MPI_Comm comm) {
    return {.direction = receive, .peer = source, .tag = tag, .comm = comm, .typed = false};
}

// It only looks, so it counts as a message only to show a flaw.
int probe(Invocation& invocation, int source, int tag, MPI_Comm comm) {
    PendingMessage message{invocation, probed(source, tag, comm)}, none;
    if (!message) return invocation.forward();
    if (message.has_flaw()) return exchange(invocation, none, message, 3);
    MPI_Status own;
    const MPI_Status* const status = with_status(invocation, 3, &own);
    Awaited target;
    message.describe(target);
    Waiting waiting;
    waiting.show(invocation, {.targets = {&target, 1}, .call = message.prepared()});
    const int code = invocation.forward();
    if (waiting.end() && code == MPI_SUCCESS) host->held_up_by(message.world_rank_of(status->MPI_SOURCE), true);
    if (source == MPI_ANY_SOURCE) host->note_chance();
    return code;
}

int probe_once(Invocation& invocation) { return poll(invocation); }

// The messages that a probe has matched, and that have yet to be received.
struct Matched {
    std::mutex mutex;
    std::unordered_map<Word, PendingMessage> messages;
};
Lasting<Matched> matched;

void keep_match(MPI_Message handle, PendingMessage message) {
    const std::lock_guard lock{matched.value.mutex};
    matched.value.messages.insert_or_assign(to_word(handle), std::move(message));
}

PendingMessage take_match(const MPI_Message* handle) {
    const std::lock_guard lock{matched.value.mutex};
    if (handle == nullptr) return {};
    auto node = matched.value.messages.extract(to_word(*handle));
    return node ? std::move(node.mapped()) : PendingMessage{};
}

int match(Invocation& invocation, int source, int tag, MPI_Comm comm, const MPI_Message* handle) {
    PendingMessage message{invocation, probed(source, tag, comm)};
    if (!message) return invocation.forward();
    MPI_Status own;
    const MPI_Status* const status = with_status(invocation, 4, &own);
    message.post(invocation);
    const Outcome outcome = wait_for(invocation, message);
    if (outcome.code != MPI_SUCCESS) {
        message.end(outcome);
        return outcome.code;
    }
    message.note_match(*status, outcome.waited);
    keep_match(*handle, std::move(message));
    return outcome.code;
}

int match_once(Invocation& invocation, int source, int tag, MPI_Comm comm, const int* found,
               const MPI_Message* handle) {
    MPI_Status own;
    const MPI_Status* const status = with_status(invocation, 5, &own);
    const int code = poll(invocation);
    if (code != MPI_SUCCESS || *found == 0) return code;
    PendingMessage message{invocation, probed(source, tag, comm)};
    if (!message) return code;
    message.post(invocation);
    message.note_match(*status, false);
    keep_match(*handle, std::move(message));
    return code;
}

template <typename Count>
int receive_match(Invocation& invocation, Data data, Count count, Type type, const MPI_Message* handle) {
    PendingMessage message = take_match(handle);
    message.receive_into(invocation, data, count, type);
    if (invocation.hook->form != Form::blocking) {
        RequestPtr request = new_request(invocation);
        request->message = std::move(message);
        return hand_out(invocation, request, from_word<const MPI_Request*>(invocation.words[4]));
    }
    if (!message) return invocation.forward();
    MPI_Status own;
    const MPI_Status* const status = with_status(invocation, 4, &own);
    Outcome outcome = wait_for(invocation, message);
    outcome.status = status;
    message.end(outcome);
    return outcome.code;
}

// The hooks of a function and of its large-count form.
struct Handlers {
    Handler plain;
    Handler large_count = nullptr;
};
constexpr Handlers sends{handle<blocking_send<int>>, handle<blocking_send<MPI_Count>>};
constexpr Handlers receives{handle<blocking_receive<int>>, handle<blocking_receive<MPI_Count>>};
constexpr Handlers exchanges{handle<send_and_receive<int>>, handle<send_and_receive<MPI_Count>>};
constexpr Handlers replaces{handle<send_and_replace<int>>, handle<send_and_replace<MPI_Count>>};
constexpr Handlers starts_send{handle<start_message<send, int>>, handle<start_message<send, MPI_Count>>};
constexpr Handlers starts_receive{handle<start_message<receive, int>>, handle<start_message<receive, MPI_Count>>};
constexpr Handlers receives_match{handle<receive_match<int>>, handle<receive_match<MPI_Count>>};

constexpr HookRow row(std::string_view name, Handlers handlers, Form form = Form::blocking) {
    return {handlers.plain, Op::unknown, form, handlers.large_count, name, /*needs_path=*/true};
}

constexpr HookRow rows[] = {
    row("Send", sends),
    row("Bsend", sends),
    row("Ssend", sends),
    row("Rsend", sends),
    row("Recv", receives),
    row("Sendrecv", exchanges),
    row("Sendrecv_replace", replaces),
    row("Isend", starts_send, Form::nonblocking),
    row("Ibsend", starts_send, Form::nonblocking),
    row("Issend", starts_send, Form::nonblocking),
    row("Irsend", starts_send, Form::nonblocking),
    row("Irecv", starts_receive, Form::nonblocking),
    row("Isendrecv", exchanges, Form::nonblocking),
    row("Isendrecv_replace", replaces, Form::nonblocking),
    row("Send_init", starts_send, Form::persistent_init),
    row("Bsend_init", starts_send, Form::persistent_init),
    row("Ssend_init", starts_send, Form::persistent_init),
    row("Rsend_init", starts_send, Form::persistent_init),
    row("Recv_init", starts_receive, Form::persistent_init),
    row("Probe", {handle<probe>}),
    row("Mprobe", {handle<match>}),
    row("Improbe", {handle<match_once>}),
    row("Mrecv", receives_match),
    row("Imrecv", receives_match, Form::nonblocking),
    {.handler = probe_once, .name = "Iprobe"},
};

}  // namespace

void attach_point_to_point_hooks() { attach(rows); }

}  // namespace lockstep::capture
