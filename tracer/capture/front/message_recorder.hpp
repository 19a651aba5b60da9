#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "capture/front/recorder.hpp"
#include "spool/message_writer.hpp"

namespace lockstep::capture {

// What one comm end has sent and received, as far as anchors need it.
struct Routes {
    struct Route {
        uint64_t weight = 0;
        MessageNumber anchor_due = 0;
    };

    std::unordered_map<int32_t, Route> by_peer[2];  // by Direction
    int64_t open_wildcards = 0;                     // while there are any, the receives' weights are incomplete
    MessageNumber last_receive = -1;
};

// The wait that a thread was in last.
struct LastWait {
    Prepared* call = nullptr;  // null unless it may be for messages
    uint64_t since_ticks = 0;
    uint64_t until_ticks = 0;
};

// Records one series of a process's messages. Any thread may call it, and it may throw std::bad_alloc.
class MessageRecorder {
public:
    MessageRecorder(Series series, const std::atomic<bool>& concurrent) : series_{series}, concurrent_{concurrent} {}

    // These are as in Recorder. `wait` is null for a message that was not waited for.
    [[nodiscard]] Call post(spool::Writer& writer, Prepared& as, const Envelope& envelope, uint64_t now);
    void end(spool::Writer& writer, Call message, Prepared& as, const MessageEnd& end, const LastWait* wait);
    void redescribe(spool::Writer& writer, Call message, Prepared& as, int64_t count);
    void note_cancelling(Call message);
    void note_chance() noexcept { chance_until_.store(next_number_.load(relaxed) + messages_after_chance, relaxed); }

    void free_lock_after_fork() noexcept { std::construct_at(&mutex_); }

private:
    // What a program does with the outcome of a wildcard or a Test, it does soon.
    static constexpr int64_t messages_after_chance = 32;
    static constexpr auto relaxed = std::memory_order_relaxed;

    // A locked instruction waits for the library's last stores to reach the other ranks.
    [[nodiscard]] std::unique_lock<std::mutex> lock() {
        return concurrent_.load(relaxed) ? std::unique_lock{mutex_} : std::unique_lock<std::mutex>{};
    }
    void weigh(Routes& routes, Prepared& as, const Envelope& envelope, MessageNumber number, Message* anchored);
    void settle_route(Routes& routes, Prepared& as, const MessageEnd& end, MessageNumber number, Message* message);

    Series series_;
    const std::atomic<bool>& concurrent_;
    std::mutex mutex_;
    std::optional<spool::MessageWriter> messages_;
    std::atomic<MessageNumber> next_number_ = 0;
    std::atomic<MessageNumber> chance_until_ = 0;
};

}  // namespace lockstep::capture
