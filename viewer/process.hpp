#pragma once

#include <functional>

#include "viewer/ui/window.hpp"

// How the viewer's two programs end.
namespace lockstep::viewer {

inline constexpr int exit_trouble = 2;

// While it lives, SIGINT, SIGTERM and SIGHUP close the window. So a running replay ends its job and removes its files.
class CloseOnSignals {
public:
    explicit CloseOnSignals(Window& window);
    CloseOnSignals(const CloseOnSignals&) = delete;
    CloseOnSignals& operator=(const CloseOnSignals&) = delete;
    ~CloseOnSignals();
};

// Runs the body of main(), reports what it throws, and ends the process.
[[noreturn]] void exit_after(const std::function<int()>& body);

}  // namespace lockstep::viewer
