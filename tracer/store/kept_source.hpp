#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/site.hpp"

namespace lockstep {

// How many lines a trace keeps above a frame's, and below it.
inline constexpr int32_t kept_source_radius = 4;

// What a trace knows of one source file, as it was when the job ran.
struct KeptFile {
    // Of the whole file. It proves that a file on this machine is that one, and that whoever made the trace had it.
    uint64_t checksum = 0;
    std::map<int32_t, std::string> lines;  // by their numbers

    bool operator==(const KeptFile&) const = default;
};

struct KeptSource {
    std::map<uint64_t, KeptFile> files;  // by the `source_key` of their paths

    bool operator==(const KeptSource&) const = default;
};
[[nodiscard]] uint64_t source_key(const std::string& path);

// Adjacent lines of a source file, which are safe to draw or print.
struct SourceLines {
    enum class Origin : uint8_t {
        none,
        trace,
        same_file,     // a file that is as it was when the job ran
        unknown_file,  // one of that name, of which the trace knows nothing
        changed_file,
    };

    Origin origin = Origin::none;
    int32_t first = 1;  // the first one's number
    std::vector<std::string> lines;
};

// Where to look for source files. One with the trace's checksum is always good. Any other is a file that a trace from
// anybody may name, so it is used only if it is a program's text within one of the folders.
struct SourceSearch {
    std::vector<std::string> folders;
    bool any_file = false;  // lifts that rule, for lines that only the user sees
};

class SourceFinder {
public:
    SourceFinder(KeptSource kept, SourceSearch search) : kept_{std::move(kept)}, search_{std::move(search)} {}

    // The site's line, and up to `radius` on either side. They come from the very file that ran, else from the trace,
    // else from another file of that name. There are none if the site's own line is nowhere.
    [[nodiscard]] SourceLines lines_around(const Site& site, int32_t radius = kept_source_radius);

private:
    [[nodiscard]] const SourceLines& file_named(const std::string& path);
    [[nodiscard]] bool is_within_folders(const std::string& path) const;

    KeptSource kept_;
    SourceSearch search_;
    std::map<std::string, SourceLines> files_;
};

}  // namespace lockstep
