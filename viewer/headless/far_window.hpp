#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>

#include "viewer/remote/link.hpp"

namespace lockstep::viewer {

// Lets the viewer's thread sleep until the link or its own background work has something for it.
class Doorbell {
public:
    void ring();
    // A negative timeout waits until it rings.
    void wait(double timeout_s);

private:
    std::mutex mutex_;
    std::condition_variable changed_;
    bool rung_ = false;
};

// The window on the user's desk, as the viewer on the far host sees it.
class FarWindow final : public Window {
public:
    // The link must ring the doorbell.
    FarWindow(Link& link, Doorbell& doorbell, const Request& request)
        : Window{request.fonts}, link_{link}, doorbell_{doorbell}, surface_{request.surface} {}

    bool wait_for_events(double timeout_s) override;
    void wake() override;
    [[nodiscard]] Surface surface() const override { return surface_; }
    void present(const Caption& caption) override;
    void keep(const Settings& settings) override;
    [[nodiscard]] std::string clipboard() override { return clipboard_; }
    void set_clipboard(const std::string& text) override;

private:
    void start_drawing() override;
    // Returns whether it calls for a new frame.
    bool take(LinkMessage message);
    void send_frame_if_due();

    Link& link_;
    Doorbell& doorbell_;
    std::atomic<bool> woken_ = true;
    Surface surface_;
    std::string clipboard_;
    Frame latest_;
    bool latest_is_sent_ = true;
    bool frame_in_flight_ = false;
    Atlas new_atlas_;
};

}  // namespace lockstep::viewer
