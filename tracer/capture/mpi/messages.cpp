#include "capture/mpi/messages.hpp"

#include "capture/mpi/errors.hpp"

namespace lockstep::capture {
namespace {

bool was_cancelled(const MPI_Status& status) {
    int cancelled = 0;
    PMPI_Test_cancelled(&status, &cancelled);
    return cancelled != 0;
}

// A message may end within an item (MPI-4.1 5.1.11). Null if it ends within an element, or the layout is not known.
DatatypePtr with_part_of_next(const DatatypePtr& item, int64_t whole_items, int64_t bytes) {
    if (!item->layout_known) return nullptr;
    Datatype filled{
        .combiner = Combiner::structure, .lengths = {whole_items}, .displacements = {0}, .children = {item}};
    const auto add = [&](int64_t offset, Dtype dtype, int64_t elements) {
        if (bytes <= 0) return;
        const int64_t element = info(dtype).bytes;
        filled.lengths.push_back(std::min(elements, (bytes + element - 1) / element));
        filled.displacements.push_back(offset);
        filled.children.push_back(basic_datatype(dtype));
        bytes -= filled.lengths.back() * element;
    };
    for_each_run(*item, 1, add, whole_items * item->bounds.extent);
    filled.count = std::ssize(filled.children);
    return bytes == 0 ? make_datatype(std::move(filled)) : nullptr;
}

}  // namespace

void PendingMessage::read_input() {
    payload_ = std::make_unique<Payload>();
    if (known_->direction != Direction::send) return;
    const Buffer buffer = known_->buffer_of(envelope_.count);
    host->record_input(call_, *payload_, {address_, &buffer});
}

void PendingMessage::read_output(int64_t bytes) {
    if (known_->direction == Direction::send) {
        const Buffer buffer = known_->buffer_of(envelope_.count);
        if (known_->may_be_changed) host->record_output(call_, *payload_, {}, {address_, &buffer});
    } else if (bytes > 0 && known_->item_bytes > 0) {
        Buffer buffer = known_->buffer_of(bytes / known_->item_bytes);
        if (const int64_t rest = bytes % known_->item_bytes; rest != 0) {
            buffer.type = with_part_of_next(buffer.type, std::exchange(buffer.count, 1), rest);
            if (!buffer.type) return;
        }
        host->record_output(call_, *payload_, {address_, &buffer}, {});
    }
}

void PendingMessage::end_unusually(const Outcome& outcome) {
    MessageEnd end{.posted = envelope_, .waited = outcome.waited, .by_chance = outcome.by_chance};
    Envelope matched = envelope_;
    bool status_tells = outcome.status != nullptr;
    if (outcome.code != MPI_SUCCESS) {
        const CallError error = describe_error(outcome.code);
        host->fail(call_, error);
        end.state = MessageState::failed;
        status_tells = status_tells && error.error_class == ErrorClass::truncated;
    } else if (cancelling_ && status_tells && was_cancelled(*outcome.status)) {
        end.state = MessageState::cancelled;
        status_tells = false;
    }
    if (status_tells && known_->direction == Direction::receive) {
        if (end.state == MessageState::done) end.unfilled_bytes = unfilled_by(*outcome.status);
        if (envelope_.wildcards != 0 && known_->is_peer(outcome.status->MPI_SOURCE)) {
            matched = {outcome.status->MPI_SOURCE, 0, outcome.status->MPI_TAG};
            end.matched = &matched;
        }
    }
    if (end.state == MessageState::done && envelope_.wildcards != 0 && end.matched == nullptr)
        end.state = MessageState::released;
    // Where requests share a handle, the Wait may be for another one, whose buffer the program has back.
    const bool buffer_is_ours = known_->direction == Direction::receive || !outcome.by_chance;
    if (payload_ && end.state == MessageState::done && buffer_is_ours)
        read_output(end.unfilled_bytes == unknown_bytes ? 0 : room() - end.unfilled_bytes);
    finish(end, matched.peer, outcome);
    cancelling_ = false;
}

void PendingMessage::release() {
    if (call_) host->end_message(std::exchange(call_, {}), *known_->prepared, {MessageState::released, envelope_});
}

void PendingMessage::note_cancelling() {
    cancelling_ = true;
    host->note_cancelling(call_);
}

void PendingMessage::note_match(const MPI_Status& status, bool waited) {
    if (!call_) return;
    const Envelope matched{status.MPI_SOURCE, 0, status.MPI_TAG};
    host->held_up_by(known_->world_rank_of(matched.peer), waited);
    host->end_message(call_, *known_->prepared,
                      {.state = MessageState::open, .posted = envelope_, .matched = &matched, .waited = waited});
    envelope_ = matched;
}

void PendingMessage::receive_into(const Invocation& invocation, const void* address, int64_t count, MPI_Datatype type) {
    if (!call_) return;
    KnownMessage& typed =
        known_message_on(invocation, known_->comm,
                         {Direction::receive, address, count, type, envelope_.peer, static_cast<int>(envelope_.tag)});
    if (!typed.prepared) return;
    known_ = Shared<KnownMessage>::again(typed);
    address_ = address;
    envelope_.count = count;
    host->redescribe_message(call_, *known_->prepared, count);
    if (known_->has_payload) read_input();
}

}  // namespace lockstep::capture
