#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "viewer/state/comparison.hpp"
#include "viewer/state/matrix.hpp"

namespace lockstep::viewer {

class Task;

enum class InspectorPage : uint8_t { source, matrix, values, stack, call };

struct SourceFile {
    std::string recorded_path;
    std::vector<std::string> lines;  // safe to draw; none if the file is not here
    int32_t line = 0;                // the one that was asked for
    int32_t first_known = 1;         // a trace keeps only a few lines, and those before them are blank
    SourceLines::Origin origin = SourceLines::Origin::none;
};

// What the Inspector shows, worked out once for each selection.
class Inspection {
public:
    explicit Inspection(Wake wake) : wake_{std::move(wake)} {}

    void update(const Session& session);

    // On many ranks, the comparison and the matrix follow the selection a moment later.
    [[nodiscard]] bool working() const { return comparing_ != nullptr; }
    [[nodiscard]] const Comparison& comparison() const { return comparison_; }
    [[nodiscard]] const Matrix& matrix() const { return matrix_; }
    // The frames of the call's path, innermost first.
    [[nodiscard]] const std::vector<SiteId>& stack() const { return stack_; }
    [[nodiscard]] bool offers(InspectorPage page) const;
    // Looks where the file was when the program was built, then beside the trace and in the current folder. The
    // lines that the trace keeps stand in for a file that is missing or has changed.
    [[nodiscard]] const SourceFile& source(const Session& session, const Site& site);
    // Whether the source must be scrolled now. That shows only in the next frame, so it asks for one.
    [[nodiscard]] bool begin_scroll();

    size_t frame = 0;           // the one of the stack whose source is shown
    bool scroll_source = true;  // its line has yet to be brought into view

private:
    struct Compared;

    void compare(const Session& session);
    // Returns the place of the call's site in it.
    size_t find_stack(const Trace& trace);

    Wake wake_;
    std::weak_ptr<const Run> run_;
    Selection selection_;
    CallKey call_;
    Comparison comparison_;
    Matrix matrix_;
    bool outdated_ = false;  // those two are of an earlier selection
    std::shared_ptr<Compared> next_;
    std::shared_ptr<Task> comparing_;
    std::vector<SiteId> stack_;
    std::vector<SourceFile> sources_;  // the latest that were read
    bool has_values_ = false;
};

}  // namespace lockstep::viewer
