#pragma once

#include <cstdint>
#include <string>

namespace lockstep {

// A frame's part in a path.
enum class FrameRole : uint8_t {
    own,    // the user's code
    entry,  // a library's function that tells calls apart, such as the one that the user called
    inner,  // any other; a call's stack has these only with --stacks
};
constexpr FrameRole last_of(FrameRole) { return FrameRole::inner; }

// A place in a program. Without debug information there is no file, only the module and an offset.
struct Site {
    std::string file;
    int32_t line = 0;
    std::string function;
    std::string module;   // also the library or package of a frame that is not the user's
    uint64_t offset = 0;  // from the function if it is known, else from the module
    FrameRole role = FrameRole::own;

    // "parallel.py:88", "solve+0x4c" or "app+0x11e9"
    [[nodiscard]] std::string location() const;
    // "parallel.py:88 in sync_buffer"
    [[nodiscard]] std::string description() const;
    bool operator==(const Site&) const = default;
};

}  // namespace lockstep
