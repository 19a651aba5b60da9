#include "capture/nccl/group.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "capture/nccl/payloads.hpp"

namespace lockstep::nccl {
namespace {

struct Group {
    std::vector<QueuedCall> calls;
    std::vector<QueuedMessage> messages;
    std::vector<Creation> creations;
};

// Plain values, which stay valid while a thread's or the program's destructors make their last calls.
thread_local int depth = 0;
thread_local Group* open_group = nullptr;

Group& group() { return *(open_group ? open_group : open_group = new Group); }

void leave(const QueuedCall& call, Result result, const void* caller) {
    succeeded(result) ? call.end() : call.fail(error_of(result, caller));
}

// NCCL drops a whole group for one call that it refuses, which is no fault of the others.
void leave_with_group(const QueuedMessage& message, Result result, const void* caller) {
    if (succeeded(result)) return message.own.note_accepted();
    progress().failed(message.expected);
    const CallError error = error_of(result, caller);
    error.error_class == ErrorClass::argument ? message.own.end(MessageState::cancelled) : message.own.fail(error);
}

// A process that makes all ranks of a communicator at once is a world of its own.
void finish_all(std::span<const Creation> creations) {
    for (const Creation& creation : creations) {
        if (creation.recorded && !creation.parent) {
            const bool alone = std::ranges::count(creations, creation.identity, &Creation::identity) == creation.size;
            join_as(alone ? 0 : creation.rank, alone ? 1 : creation.size, creation.caller);
        }
        finish_creation(creation);
    }
}

}  // namespace

bool in_group() { return depth > 0; }

void start_group() { ++depth; }

void prepare_group_end() {
    if (depth == 1) read_inputs();
}

void end_group(Result result, const void* caller) {
    if (result == Result::in_progress) expect_late_launches();
    if (depth == 0 || --depth > 0) return;
    read_outputs(result);
    if (!open_group) return;
    const std::unique_ptr<Group> ended{std::exchange(open_group, nullptr)};
    for (const QueuedCall& call : ended->calls) leave(call, result, caller);
    for (const QueuedMessage& message : ended->messages) leave_with_group(message, result, caller);
    if (succeeded(result)) finish_all(ended->creations);
}

void end_with_group(const QueuedCall& call) { in_group() ? group().calls.push_back(call) : call.end(); }

void end_call(const QueuedCall& call, Result result, const void* caller) {
    if (call.call) succeeded(result) ? end_with_group(call) : leave(call, result, caller);
}

void end_posted(const QueuedMessage& message, Result result, const void* caller) {
    if (!message.own && message.expected == 0) return;
    if (succeeded(result)) return in_group() ? group().messages.push_back(message) : message.own.note_accepted();
    progress().failed(message.expected);
    message.own.fail(error_of(result, caller));
}

void end_creation(const Creation& creation, Result result) {
    if (!succeeded(result) || !creation.result) return;
    in_group() ? group().creations.push_back(creation) : finish_all({&creation, 1});
}

bool group_creates_communicators() {
    return depth == 1 && open_group && std::ranges::any_of(open_group->creations, [](const Creation& creation) {
               return creation.recorded && creation.parent_seq == no_seq;
           });
}

Waiting::Waiting(const char* function, const void* caller, bool recorded) : recorded_{recorded} {
    if (recorded_)
        recorder().begin_wait({.function = function, .caller = {.return_address = caller}, .incomplete = true});
}

Waiting::~Waiting() {
    if (recorded_) recorder().end_wait();
}

}  // namespace lockstep::nccl
