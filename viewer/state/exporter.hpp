#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "viewer/state/session.hpp"
#include "viewer/state/task.hpp"

namespace lockstep::viewer {

struct ExportFormat {
    std::string_view name;  // as `export --to` takes it
    std::string_view title;
    std::string_view ending;           // of the name that is proposed
    std::vector<std::string> options;  // further ones of the command
};

// Runs `lockstep export` in the background, so that the file is the command's own, and its memory is not the window's.
class Exporter {
public:
    explicit Exporter(Wake wake) : wake_{std::move(wake)} {}

    // These two return what to tell the user. The second has nothing until the export has ended, and then only once.
    [[nodiscard]] std::string start(const Session& session, const std::string& path);
    [[nodiscard]] std::string update();
    // Returns false if none is running.
    bool cancel();

    ExportFormat format;

private:
    Wake wake_;
    std::string path_;
    std::unique_ptr<Task> task_;
};

}  // namespace lockstep::viewer
