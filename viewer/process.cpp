#include "viewer/process.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <thread>

#include "model/text.hpp"

namespace lockstep::viewer {
namespace {

std::mutex window_mutex;
Window* window_to_close = nullptr;

}  // namespace

CloseOnSignals::CloseOnSignals(Window& window) {
    window_to_close = &window;
    static int news[2];
    if (pipe2(news, O_CLOEXEC) != 0) return;
    std::thread{[] {
        char signal_number = 0;
        while (read(news[0], &signal_number, 1) != 1) continue;
        const std::scoped_lock lock{window_mutex};
        if (window_to_close != nullptr) window_to_close->close();
    }}.detach();
    struct sigaction action {};
    action.sa_flags = SA_RESETHAND | SA_RESTART;
    action.sa_handler = [](int) { [[maybe_unused]] const ssize_t written = ::write(news[1], "", 1); };
    for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
        struct sigaction inherited {};
        sigaction(signal, nullptr, &inherited);
        if (inherited.sa_handler != SIG_IGN) sigaction(signal, &action, nullptr);
    }
}

CloseOnSignals::~CloseOnSignals() {
    const std::scoped_lock lock{window_mutex};
    window_to_close = nullptr;
}

void exit_after(const std::function<int()>& body) {
    int status = exit_trouble;
    try {
        status = body();
    } catch (const std::exception& error) {
        std::fprintf(stderr, "lockstep: %s\n", printable(error.what()).c_str());
    }
    std::fflush(nullptr);
    // A cancelled load may still be running, and must not meet the destructors of statics.
    std::_Exit(status);
}

}  // namespace lockstep::viewer
