#pragma once

#include <string>

#include "viewer/remote/drawing.hpp"
#include "viewer/remote/messages.hpp"

namespace lockstep::viewer {

// The latest picture from the far host. It needs the window's OpenGL context for all of its life.
class FarPicture {
public:
    FarPicture();
    FarPicture(const FarPicture&) = delete;
    FarPicture& operator=(const FarPicture&) = delete;
    ~FarPicture();

    // Throws Damaged, and then stays as it was.
    void replace(const Frame& frame);
    // Fills an ImGui frame. A notice veils the picture, and takes the place of its status bar.
    void draw(const std::string& notice) const;

private:
    unsigned int atlas_ = 0;
    Drawing drawing_;
};

}  // namespace lockstep::viewer
