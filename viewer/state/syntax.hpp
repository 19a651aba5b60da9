#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep::viewer {

enum class Token : uint8_t { plain, keyword, call, number, literal, comment };

// Tells the words of C, C++, Fortran and Python apart, going by a file's extension. In other files all is plain.
class Syntax {
public:
    // One for each byte of that line.
    [[nodiscard]] std::vector<Token> tokens(const std::string& path, std::span<const std::string> lines, size_t index);

private:
    // By line: what ends the comment or the string that is open where it begins. A trace may keep several stretches of
    // one file, so the key is a path and a number of lines.
    std::map<std::pair<std::string, size_t>, std::vector<std::string_view>> closers_;
};

}  // namespace lockstep::viewer
