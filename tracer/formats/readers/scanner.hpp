#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>
#include <string_view>

#include "formats/readers/limits.hpp"

namespace lockstep::formats {

inline constexpr std::string_view digits = "0123456789";

[[nodiscard]] inline bool contains(std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos;
}

// Removes the given characters from the end of the text, and returns them.
inline std::string_view take_trailing(std::string_view& text, std::string_view characters) {
    const std::string_view taken = text.substr(text.find_last_not_of(characters) + 1);
    text.remove_suffix(taken.size());
    return taken;
}

// Reads a line from left to right, ignoring blanks between tokens. A failed step consumes only blanks.
class Scanner {
public:
    explicit Scanner(std::string_view text) : rest_{text} {}

    [[nodiscard]] std::string_view rest() const { return rest_; }

    bool take(std::string_view token) {
        skip_blanks();
        if (!rest_.starts_with(token)) return false;
        rest_.remove_prefix(token.size());
        return true;
    }

    // Moves behind the next occurrence of the token.
    bool skip_past(std::string_view token) {
        const size_t found = rest_.find(token);
        if (found == std::string_view::npos) return false;
        rest_.remove_prefix(found + token.size());
        return true;
    }

    // Never negative. Too many digits give largest_number.
    std::optional<int64_t> number(int base = 10) {
        skip_blanks();
        uint64_t value = largest_number;
        const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value, base);
        if (error == std::errc::invalid_argument) return std::nullopt;
        rest_.remove_prefix(end - rest_.data());
        return static_cast<int64_t>(std::min<uint64_t>(value, largest_number));
    }

    // The number behind the next occurrence of the key.
    std::optional<int64_t> number_after(std::string_view key, int base = 10) {
        return skip_past(key) ? number(base) : std::nullopt;
    }

    // Letters, digits and underscores.
    std::string_view word() {
        skip_blanks();
        const auto* const end = std::ranges::find_if_not(rest_, is_word_character);
        const std::string_view found = rest_.substr(0, end - rest_.begin());
        rest_.remove_prefix(found.size());
        return found;
    }

    [[nodiscard]] static bool is_word_character(char letter) {
        return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
               (letter >= '0' && letter <= '9') || letter == '_';
    }

private:
    void skip_blanks() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t"), rest_.size())); }

    std::string_view rest_;
};

}  // namespace lockstep::formats
