#include "store/source_file.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "model/text.hpp"
#include "spool/file.hpp"

namespace lockstep::store {

std::optional<std::string> read_source_file(const std::string& path) {
    struct stat status {};
    if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0 ||
        status.st_size > largest_source_bytes) {
        return std::nullopt;
    }
    std::string text = spool::read_start(path, status.st_size);
    return text.empty() ? std::nullopt : std::optional{std::move(text)};
}

std::string shown_line(std::string_view line) {
    constexpr size_t most_columns = 400, tab_columns = 4, most_bytes = 4 * most_columns;
    std::string spaced;
    size_t columns = 0;
    for (const char letter : line) {
        const bool starts_character = (static_cast<unsigned char>(letter) & 0xc0) != 0x80;
        if ((starts_character && columns >= most_columns) || spaced.size() >= most_bytes)
            return printable(spaced) + "...";
        const size_t width = letter == '\t' ? tab_columns - columns % tab_columns : 1;
        spaced.append(width, letter == '\t' ? ' ' : letter);
        if (starts_character) columns += width;
    }
    return printable(spaced);
}

std::vector<std::string> split_source(std::string_view text) {
    constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
    if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
    std::vector<std::string> lines;
    while (!text.empty()) {
        const size_t end = std::min(text.find_first_of("\r\n"), text.size());
        lines.push_back(shown_line(text.substr(0, end)));
        text.remove_prefix(std::min(text.size(), end + (text.substr(end).starts_with("\r\n") ? 2 : 1)));
    }
    return lines;
}

bool is_program_text(const std::string& path, std::string_view text) {
    static constexpr std::string_view endings[] = {
        ".c",   ".cc",  ".cp",  ".cpp", ".cxx", ".c++", ".cppm", ".h",    ".hh",  ".hpp", ".hxx",
        ".h++", ".inc", ".inl", ".ipp", ".tcc", ".tpp", ".txx",  ".cu",   ".cuh", ".hip", ".f",
        ".for", ".ftn", ".f77", ".f90", ".f95", ".f03", ".f08",  ".f18",  ".fpp", ".cuf", ".fypp",
        ".py",  ".pyx", ".pxi", ".rs",  ".go",  ".jl",  ".zig",  ".chpl", ".d"};
    std::string ending = std::filesystem::path{path}.extension();
    for (char& letter : ending) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    const std::string_view first_line = text.substr(0, text.find('\n'));
    return std::ranges::count(endings, ending) > 0 ||
           (first_line.starts_with("#!") && first_line.find("python") != std::string_view::npos);
}

}  // namespace lockstep::store
