#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "viewer/remote/messages.hpp"
#include "viewer/remote/packets.hpp"

namespace lockstep::viewer {

// One end of the conversation through ssh. A thread of its own moves the bytes and sends a sign of life every second,
// so that a frozen link blocks no one, and a slow frame is not taken for one.
class Link {
public:
    // The far end greets. The desk passes over whatever login scripts print before that, and only then speaks.
    enum class End : uint8_t { desk, far };
    enum class State : uint8_t { awaiting_greeting, open, closed, silent, refused };
    using Clock = std::chrono::steady_clock;

    struct Status {
        State state = State::awaiting_greeting;
        bool greeted = false;
        Clock::duration silence{};
        std::string complaint;  // why it was refused: another version, or damaged data
        std::string preamble;   // the last of what came in place of a greeting

        [[nodiscard]] bool ended() const { return state > State::open; }
    };

    // Takes over both files. `on_news` is called from the link's thread, with whether the link has ended.
    Link(End end, int input, int output, std::chrono::seconds patience, std::function<void(bool ended)> on_news);
    Link(const Link&) = delete;
    Link& operator=(const Link&) = delete;
    ~Link();

    void send(LinkMessage message);
    // Messages that came before the link ended are still given.
    [[nodiscard]] std::optional<LinkMessage> receive();
    // Nothing if the link ends first.
    [[nodiscard]] std::optional<LinkMessage> wait_for_message();
    void wait_until_sent();
    [[nodiscard]] Status status() const;
    // After this much silence, the link ends.
    void set_patience(std::chrono::seconds patience);

private:
    void move_bytes();
    void read_some();
    void look_for_greeting();
    void write_some();

    const int input_;
    const int output_;
    const int doorbell_;
    const std::function<void(bool)> on_news_;

    mutable std::mutex mutex_;
    std::condition_variable changed_;
    Status status_;
    std::chrono::seconds patience_;
    Clock::time_point last_heard_ = Clock::now();
    Clock::time_point last_spoken_ = Clock::now();
    Packer packer_;
    Unpacker unpacker_;
    std::string arrived_;
    std::string unsent_;
    std::deque<LinkMessage> inbox_;
    std::thread thread_;
};

}  // namespace lockstep::viewer
