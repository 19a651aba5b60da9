#pragma once

#include <atomic>
#include <functional>
#include <string>
#include <thread>

namespace lockstep::viewer {

// Work on a thread of its own. What it writes may be read once it is done.
class Task {
public:
    struct Control {
        std::atomic<bool> cancelled = false;
        std::atomic<double> fraction = 0;
    };

    // `when_done` runs on the task's thread.
    Task(std::function<void(Control&)> work, std::function<void()> when_done)
        : thread_{[this, body = std::move(work), tell = std::move(when_done)] {
              try {
                  body(control_);
              } catch (const std::exception& failure) {
                  error_ = failure.what();
              }
              done_ = true;
              tell();
          }} {}
    Task(const Task&) = delete;
    Task& operator=(const Task&) = delete;
    ~Task() {
        cancel();
        thread_.join();
    }

    void cancel() { control_.cancelled = true; }
    [[nodiscard]] bool cancelled() const { return control_.cancelled; }
    [[nodiscard]] bool done() const { return done_; }
    [[nodiscard]] double fraction() const { return control_.fraction; }
    // Empty unless the work threw.
    [[nodiscard]] const std::string& error() const { return error_; }

private:
    Control control_;
    std::atomic<bool> done_ = false;
    std::string error_;
    std::thread thread_;
};

}  // namespace lockstep::viewer
