#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Reading the user's source files.
namespace lockstep::store {

inline constexpr int64_t largest_source_bytes = 4 << 20;

// Nothing for what is missing, too large or no ordinary file.
[[nodiscard]] std::optional<std::string> read_source_file(const std::string& path);
// Numbered as compilers and Python do. Each is as `shown_line` makes it.
[[nodiscard]] std::vector<std::string> split_source(std::string_view text);
// Safe to draw or print, with spaces for tabs, and cut if it is very long.
[[nodiscard]] std::string shown_line(std::string_view line);
// Whether its name or its first line says that it is a program's text.
[[nodiscard]] bool is_program_text(const std::string& path, std::string_view text);

}  // namespace lockstep::store
