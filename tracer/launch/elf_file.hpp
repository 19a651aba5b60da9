#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

// What a program or library says about how it was linked.
struct ElfFile {
    int machine = 0;
    int bits = 0;
    std::string loader;  // empty for a library and for a statically linked program
    // These hold only symbols that read_elf was asked about.
    std::set<std::string> defined;
    std::set<std::string> imported;
};

// Nothing if the file cannot be read or is not an ELF file.
[[nodiscard]] std::optional<ElfFile> read_elf(const std::string& path, const std::set<std::string>& symbols = {});

// For stripped files, whose messages still tell what was linked in.
[[nodiscard]] bool file_holds_text(const std::string& path, std::string_view text);

struct NeededLibrary {
    std::string name;
    std::string path;  // empty if the loader does not find it
};

// The libraries that the loader would bring in. Nothing of the file is run.
[[nodiscard]] std::vector<NeededLibrary> needed_libraries(const std::string& path);

}  // namespace lockstep
