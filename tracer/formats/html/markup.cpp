#include "formats/html/markup.hpp"

#include "model/text.hpp"

namespace lockstep::html {
namespace {

std::string_view escaped(const char& letter) {
    return letter == '&' ? "&amp;" : letter == '<' ? "&lt;" : letter == '>' ? "&gt;" : std::string_view{&letter, 1};
}

std::string all_escaped(std::string_view words) {
    std::string html;
    for (const char& letter : words) html += escaped(letter);
    return html;
}

bool continues_character(char letter) { return (static_cast<unsigned char>(letter) & 0xc0) == 0x80; }

}  // namespace

Markup& Markup::operator+=(const Markup& more) {
    html_ += more.html_;
    return *this;
}

bool Markup::add_within(size_t most_bytes, const Markup& more) {
    if (size() + more.size() > most_bytes) return false;
    *this += more;
    return true;
}

Markup operator+(Markup first, const Markup& second) { return std::move(first += second); }

Markup text(std::string_view words, Room room) {
    const auto most_bytes = static_cast<size_t>(room);
    // A label may have megabytes, of which only the ends can stay.
    const std::string shown = words.size() <= 2 * most_bytes ? printable(words)
                                                             : printable(words.substr(0, most_bytes)) +
                                                                   printable(words.substr(words.size() - most_bytes));
    Markup markup;
    markup.html_ = all_escaped(shown);
    if (markup.size() <= most_bytes) return markup;
    size_t head_end = 0, tail_start = shown.size();
    for (size_t bytes = 0; bytes < most_bytes * 2 / 3;) bytes += escaped(shown[head_end++]).size();
    for (size_t bytes = 0; bytes < most_bytes / 4;) bytes += escaped(shown[--tail_start]).size();
    while (continues_character(shown[head_end])) --head_end;
    while (tail_start < shown.size() && continues_character(shown[tail_start])) ++tail_start;
    markup.html_ = all_escaped(shown.substr(0, head_end)) + " … " + all_escaped(shown.substr(tail_start));
    return markup;
}

Markup element(std::string_view start_tag, const Markup& content) {
    const std::string name{start_tag.substr(0, start_tag.find(' '))};
    Markup markup;
    markup.html_ = "<" + std::string{start_tag} + ">" + content.html_ + "</" + name + ">";
    return markup;
}

Markup element(std::string_view start_tag, std::string_view words, Room room) {
    return words.empty() ? Markup{} : element(start_tag, text(words, room));
}

}  // namespace lockstep::html
