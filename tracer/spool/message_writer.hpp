#pragma once

#include <algorithm>
#include <map>

#include "spool/message_ring.hpp"
#include "spool/writer.hpp"

namespace lockstep::spool {

// Writes one series of a process's messages, for one thread at a time. MPI's go into the ring, where posting and ending
// one takes no system call on any file system. The others go straight into the log. It may throw std::bad_alloc.
class MessageWriter {
public:
    MessageWriter(Writer& writer, Series series);

    [[nodiscard]] MessageNumber next_number() const { return posted_; }
    [[nodiscard]] bool keeps_all() const { return keeps_all_; }

    // The next message, to be filled in and then posted.
    [[nodiscard]] Message& start() {
        if (posted_ == flush_due_) [[unlikely]]
            flush();
        if (ring_ == nullptr) [[unlikely]]
            return hold(posted_);
        return ring_->messages[posted_ & mask_];
    }
    void post() {
        ++posted_;
        if (ring_ == nullptr) [[unlikely]]
            return write_held(posted_ - 1);
        __atomic_store_n(&ring_->head.posted, posted_, __ATOMIC_RELEASE);
        note_change();
    }

    // A message that may yet end, to be changed and then saved. Null if it is no longer kept.
    [[nodiscard]] Message* find(MessageNumber number) {
        if (number < first_in_ring()) [[unlikely]]
            return find_held(number);
        return &ring_->messages[number & mask_];
    }
    void save(MessageNumber number, Message& message, MessageState state) {
        std::atomic_thread_fence(std::memory_order_release);
        message.state = state;
        if (number < first_in_ring()) [[unlikely]]
            return write_held(number);
        note_change();
    }

private:
    [[nodiscard]] MessageNumber first_in_ring() const { return std::max(flushed_, posted_ - mask_); }
    void note_change() { __atomic_store_n(&ring_->head.changes, ++changes_, __ATOMIC_RELEASE); }
    void flush();
    Message& hold(MessageNumber number);
    Message* find_held(MessageNumber number);
    void write_held(MessageNumber number);

    Writer& writer_;
    Series series_;
    MessageRing* ring_;
    bool keeps_all_;
    int64_t mask_;  // -1 without a ring
    MessageNumber posted_ = 0;
    MessageNumber flushed_ = 0;
    MessageNumber flush_due_;
    uint64_t changes_ = 0;
    std::map<MessageNumber, Message> held_;  // those that are in the log, and may yet end
};

}  // namespace lockstep::spool
