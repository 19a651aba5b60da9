#pragma once

#include <memory>
#include <string>

#include "viewer/state/app.hpp"

namespace lockstep::viewer {

// What is open, in view and selected, as bytes that outlive the viewer. Empty while there is no such place to come back
// to: during loading, and in a replay's trace, which goes with the viewer.
[[nodiscard]] std::string bookmark_of(const App& app);

struct Bookmark;

// The way back to a bookmark, which takes several frames since the trace is loaded in the background.
class Comeback {
public:
    // Opens the trace. Throws Error.
    Comeback(App& app, const std::string& bookmark);
    ~Comeback();

    // Goes on as far as it can. Returns true when it is over.
    [[nodiscard]] bool advance();

private:
    App& app_;
    const std::unique_ptr<Bookmark> bookmark_;
    bool part_requested_ = false;
};

}  // namespace lockstep::viewer
