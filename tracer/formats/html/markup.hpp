#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace lockstep::html {

// How many bytes of the page one text may take. A longer one loses its middle.
enum class Room : size_t { word = 240, line = 800, paragraph = 3000 };

// A piece of HTML. Only `text` takes what is not a literal, so users' text cannot become markup.
class Markup {
public:
    Markup() = default;

    [[nodiscard]] bool empty() const { return html_.empty(); }
    [[nodiscard]] size_t size() const { return html_.size(); }
    [[nodiscard]] const std::string& html() const { return html_; }
    bool operator==(const Markup&) const = default;

    Markup& operator+=(const Markup& more);
    // Unless this would then be longer than that. Returns whether it did.
    bool add_within(size_t most_bytes, const Markup& more);

private:
    friend Markup text(std::string_view words, Room room);
    friend Markup element(std::string_view start_tag, const Markup& content);

    std::string html_;
};

[[nodiscard]] Markup operator+(Markup first, const Markup& second);
[[nodiscard]] Markup text(std::string_view words, Room room = Room::line);
// The start tag is the program's own, as in `p class="dim"`.
[[nodiscard]] Markup element(std::string_view start_tag, const Markup& content);
// Nothing for no words.
[[nodiscard]] Markup element(std::string_view start_tag, std::string_view words, Room room = Room::line);

}  // namespace lockstep::html
