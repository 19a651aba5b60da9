#pragma once

#include <string>

namespace lockstep {

// A new folder that only its owner may enter, and that goes with this object.
class TemporaryFolder {
public:
    // Its name begins with `name`. Throws Error.
    TemporaryFolder(const std::string& parent, const std::string& name);
    TemporaryFolder(const TemporaryFolder&) = delete;
    TemporaryFolder& operator=(const TemporaryFolder&) = delete;
    ~TemporaryFolder();

    // Absolute.
    [[nodiscard]] const std::string& path() const { return path_; }

private:
    std::string path_;
};

}  // namespace lockstep
