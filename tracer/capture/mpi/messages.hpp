#pragma once

#include <mpi.h>

#include <memory>

#include "capture/mpi/known_messages.hpp"
#include "capture/mpi/mpi_thread.hpp"

// A send or a receive, from the call that posts it to the one that finds it done.
namespace lockstep::capture {

// How a Wait, a Test or a blocking call found an operation to be over.
struct Outcome {
    int code = MPI_SUCCESS;
    const MPI_Status* status = nullptr;  // null if MPI has not filled it in
    bool waited = false;
    bool by_chance = false;   // as in Message
    bool came_last = false;   // of those that the call was for
    bool is_a_guess = false;  // that it came last, so its peer is not blamed
};

class PendingMessage {
public:
    PendingMessage() = default;
    [[gnu::always_inline]] PendingMessage(const Invocation& invocation, const MessageArguments& given) {
        take(invocation, given);
    }
    // For one that is false. It stays so for MPI_PROC_NULL, and where an outer layer records the call.
    [[gnu::always_inline]] void take(const Invocation& invocation, const MessageArguments& given) {
        if (given.peer == MPI_PROC_NULL || invocation.thread->outer.suppressed > 0) return;
        known_ = Shared<KnownMessage>::again(known_message_for(invocation, given));
        address_ = given.address;
        const bool receives = given.direction == Direction::receive;
        const int any_peer = receives && given.peer == MPI_ANY_SOURCE ? Message::any_peer : 0;
        const int any_tag = receives && given.tag == MPI_ANY_TAG ? Message::any_tag : 0;
        envelope_.peer = given.peer;
        envelope_.wildcards = any_peer | any_tag;
        envelope_.tag = given.tag;
        envelope_.count = given.count;
    }

    explicit operator bool() const { return static_cast<bool>(known_); }
    [[nodiscard]] bool has_flaw() const { return known_ && !known_->is_valid; }
    [[nodiscard]] int32_t world_rank_of(int peer) const { return known_->world_rank_of(peer); }
    [[nodiscard]] Call call() const { return call_; }
    [[nodiscard]] Prepared* prepared() const { return known_->prepared.get(); }
    void describe(Awaited& target) const {
        target.kind = known_->direction == Direction::send ? WaitKind::send : WaitKind::receive;
        target.peer = known_->world_rank_of(envelope_.peer);
        target.tag = (envelope_.wildcards & Message::any_tag) != 0 ? -1 : static_cast<int32_t>(envelope_.tag);
        target.comm_end = known_->comm_end;
        target.call.index = Call{}.index;
    }

    // A persistent request's message is posted again and again.
    [[gnu::always_inline]] void post(const Invocation& invocation, Prepared* started_by = nullptr) {
        if (!known_ || !known_->prepared) return;
        call_ = host->post_at(*known_->prepared, envelope_, started_by, invocation.ticks);
        if (known_->has_payload) [[unlikely]]
            read_input();
    }
    // Each does nothing unless the message is posted.
    [[gnu::always_inline]] void end(const Outcome& outcome) {
        if (!call_) return;
        if (outcome.code != MPI_SUCCESS || envelope_.wildcards != 0 || cancelling_ || payload_) [[unlikely]]
            return end_unusually(Outcome{outcome});
        MessageEnd end{.waited = outcome.waited, .by_chance = outcome.by_chance};
        if (known_->direction == Direction::receive && outcome.status != nullptr)
            end.unfilled_bytes = unfilled_by(*outcome.status);
        finish(end, envelope_.peer, outcome);
    }
    void release();
    void note_cancelling();
    void forget() {
        known_ = {};
        call_.index = Call{}.index;
        if (payload_) [[unlikely]]
            payload_.reset();
        cancelling_ = false;
    }

    // A probe has matched the message, and another call will receive it.
    void note_match(const MPI_Status& status, bool waited);
    void receive_into(const Invocation& invocation, const void* address, int64_t count, MPI_Datatype type);

private:
    // Only the standard ABI leaves these fields open. MPI_Get_count takes as long as all the rest.
    [[nodiscard]] int64_t unfilled_by(const MPI_Status& status) const {
#ifdef OPEN_MPI
        const auto bytes = static_cast<int64_t>(status._ucount);
#elif defined(LOCKSTEP_STANDARD_ABI)
        MPI_Count bytes = -1;
        PMPI_Get_count_c(&status, MPI_BYTE, &bytes);
#else
        const auto high = static_cast<uint32_t>(status.count_hi_and_cancelled) >> 1;
        const int64_t bytes = int64_t{high} << 32 | static_cast<uint32_t>(status.count_lo);
#endif
        return bytes >= 0 && bytes <= room() ? room() - bytes : unknown_bytes;
    }
    [[nodiscard]] int64_t room() const { return envelope_.count * known_->item_bytes; }
    void end_unusually(const Outcome& outcome);
    [[gnu::always_inline]] void finish(const MessageEnd& end, int peer, const Outcome& outcome) {
        if (outcome.came_last)
            host->held_up_by(outcome.is_a_guess ? unknown_rank : known_->world_rank_of(peer), outcome.waited);
        host->end_message(call_, *known_->prepared, end);
        call_.index = Call{}.index;
    }
    void read_input();
    void read_output(int64_t bytes);

    Shared<KnownMessage> known_;
    Call call_;
    Envelope envelope_;
    const void* address_ = nullptr;
    std::unique_ptr<Payload> payload_;
    bool cancelling_ = false;
};

// Has MPI fill in `own` where the program ignores the status, which is the argument at this position.
[[nodiscard]] inline const MPI_Status* with_status(Invocation& invocation, size_t position, MPI_Status* own) {
    Word& status = invocation.words[position];
    if (status == to_word(MPI_STATUS_IGNORE)) status = to_word(own);
    return from_word<const MPI_Status*>(status);
}

}  // namespace lockstep::capture
