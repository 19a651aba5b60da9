#pragma once

#include <sys/types.h>

#include <atomic>
#include <memory>
#include <string>
#include <thread>

#include "viewer/options.hpp"
#include "viewer/remote/link.hpp"

namespace lockstep::viewer {

// Why a link has ended, or never came about.
struct Loss {
    enum class Outlook : uint8_t {
        lasting,      // it would fail again, and a refused login might then lock the account
        broken,       // during the login or after it
        unreachable,  // before the host could count a login
    };

    std::string reason;
    Outlook outlook = Outlook::lasting;
};

// One run of the user's ssh, with the viewer at its far end. It has the terminal for its questions and complaints.
class Ssh {
public:
    // Throws Error if it cannot be started.
    Ssh(const Options& options, const std::function<void()>& wake);
    Ssh(const Ssh&) = delete;
    Ssh& operator=(const Ssh&) = delete;
    ~Ssh();

    [[nodiscard]] Link& link() { return *link_; }
    // For a link that has ended. Only the destructor may follow.
    [[nodiscard]] Loss find_out_why();

private:
    // Returns its exit status, or -1 if it had to be stopped after that time.
    int end(std::chrono::milliseconds grace);
    void pass_on_complaints(int file);

    const Options& options_;
    pid_t process_ = -1;
    std::unique_ptr<Link> link_;
    std::atomic<bool> ended_ = false;
    std::string complaints_;  // the listener's, until it is joined
    std::thread listener_;
};

}  // namespace lockstep::viewer
