#pragma once

#include <span>
#include <string_view>

#include "viewer/state/app.hpp"

namespace lockstep::viewer {

// Something that the user can do. The menus, the shortcuts and the help overlay all come from one table of these.
struct Command {
    std::string_view menu;
    std::string_view label;
    std::string_view keys;  // as Keyboard names them, apart by spaces; may be empty
    void (*act)(App&);
    bool needs_trace = true;
};

[[nodiscard]] std::span<const Command> commands();
[[nodiscard]] bool is_offered(const App& app, const Command& command);
void press_key(App& app, std::string_view key);

// What both a key and a button do.
void copy_finding(App& app);
void copy_debug_command(App& app);
void start_replay(App& app, bool fixed);

}  // namespace lockstep::viewer
