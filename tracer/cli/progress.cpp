#include "cli/progress.hpp"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <memory>
#include <string>

#include "model/text.hpp"

namespace lockstep::cli {
namespace {

using namespace std::chrono_literals;

class ProgressBar {
public:
    ~ProgressBar() { wipe(); }

    void show(std::string_view task, double fraction) {
        if (fraction >= 1) return wipe();
        const auto now = std::chrono::steady_clock::now();
        if (now < next_drawing_) return;
        next_drawing_ = now + 100ms;
        constexpr int width = 24;
        fraction = std::max(0.0, fraction);
        std::string bar(static_cast<size_t>(fraction * width), '#');
        bar.resize(width, '.');
        std::fprintf(stderr, "\r%.40s [%s] %2d%%\x1b[K", printable(task).c_str(), bar.c_str(),
                     static_cast<int>(fraction * 100));
        drawn_ = true;
    }

private:
    void wipe() {
        if (drawn_) std::fputs("\r\x1b[K", stderr);
        drawn_ = false;
    }

    std::chrono::steady_clock::time_point next_drawing_ = std::chrono::steady_clock::now() + 500ms;
    bool drawn_ = false;
};

}  // namespace

Progress terminal_progress() {
    if (isatty(STDERR_FILENO) == 0) return [](std::string_view, double) {};
    return
        [bar = std::make_shared<ProgressBar>()](std::string_view task, double fraction) { bar->show(task, fraction); };
}

}  // namespace lockstep::cli
