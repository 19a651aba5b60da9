#pragma once

#include <string>

namespace lockstep::viewer {

// The bytes of TrueType files. ImGui's own font stands in for an empty one.
struct FontFiles {
    std::string body;
    std::string bold;
    std::string mono;
};

[[nodiscard]] FontFiles installed_fonts();

}  // namespace lockstep::viewer
