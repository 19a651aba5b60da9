#pragma once

#include <optional>
#include <string>
#include <vector>

namespace lockstep::viewer {

// Walks through folders to a path.
class FilePicker {
public:
    struct Entry {
        std::string name;
        bool is_folder = false;
    };

    // Starts in the folder that holds `near`, or in the current one.
    void start(const std::string& near, std::string name);
    // Enters a folder, or returns the file's path. The name may also be a whole path.
    [[nodiscard]] std::optional<std::string> choose(const std::string& name);
    // Those that contain what has been typed, folders first.
    [[nodiscard]] std::vector<const Entry*> matches() const;
    [[nodiscard]] const std::string& folder() const { return folder_; }
    [[nodiscard]] const std::string& error() const { return error_; }

    std::string typed;
    int highlighted = -1;  // among the matches

private:
    void enter(const std::string& folder);

    std::string folder_;
    std::string error_;
    std::vector<Entry> entries_;
};

}  // namespace lockstep::viewer
