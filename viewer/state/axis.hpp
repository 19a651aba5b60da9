#pragma once

#include <algorithm>

namespace lockstep::viewer {

// The visible stretch of something that can be zoomed and panned: columns, or nanoseconds.
class Axis {
public:
    [[nodiscard]] double first() const { return first_; }
    [[nodiscard]] double last() const { return first_ + width_; }
    [[nodiscard]] double width() const { return width_; }
    [[nodiscard]] double lowest() const { return lowest_; }
    [[nodiscard]] double highest() const { return highest_; }
    [[nodiscard]] bool shows_all() const { return first_ <= lowest_ && last() >= highest_; }

    // `widest` lets a short run keep its usual scale instead of being stretched.
    void set_limits(double lowest, double highest, double narrowest, double widest = 0) {
        lowest_ = lowest;
        highest_ = highest;
        narrowest_ = narrowest;
        widest_ = std::max({highest - lowest, narrowest, widest});
        show(first_, width_);
    }

    void show(double first, double width) {
        width_ = std::clamp(width, narrowest_, widest_);
        first_ = std::max(lowest_, std::min(first, highest_ - width_));
    }
    void fit() { show(lowest_, widest_); }
    void pan(double distance) { show(first_ + distance, width_); }
    // For when all positions have moved. The next set_limits keeps it in range.
    void shift(double distance) { first_ = std::max(0.0, first_ + distance); }
    void centre(double position) { show(position - width_ / 2, width_); }
    // Keeps `anchor` where it is on the screen.
    void zoom(double factor, double anchor) {
        const double width = std::clamp(width_ / factor, narrowest_, widest_);
        show(anchor - (anchor - first_) * width / width_, width);
    }
    // Pans no further than needed.
    void reveal(double from, double to) {
        if (to > last()) show(to - width_, width_);
        if (from < first_) show(from, width_);
    }

private:
    double first_ = 0;
    double width_ = 1;
    double lowest_ = 0;
    double highest_ = 1;
    double narrowest_ = 1;
    double widest_ = 1;
};

}  // namespace lockstep::viewer
