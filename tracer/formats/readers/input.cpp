#include "formats/readers/input.hpp"

#include <iconv.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "formats/readers/limits.hpp"
#include "model/text.hpp"

namespace lockstep::formats {
namespace {

// Without a byte order mark, UTF-16 shows as a zero in every other byte.
bool mostly_zero_at(std::string_view head, size_t parity) {
    const size_t pairs = std::min<size_t>(head.size() / 2, 256);
    size_t matching = 0;
    for (size_t pair = 0; pair < pairs; ++pair) {
        if (head[2 * pair + parity] == 0 && head[2 * pair + 1 - parity] != 0) ++matching;
    }
    return pairs >= 8 && matching * 4 > pairs * 3;
}

// Removes terminal control sequences, and turns the no-break spaces of text copied from a web page into blanks.
std::string_view plain_text(std::string_view line, std::string& storage) {
    if (line.find('\x1b') == std::string_view::npos && line.find('\xc2') == std::string_view::npos) return line;
    storage.clear();
    for (size_t at = 0; at < line.size(); ++at) {
        const std::string_view pair = line.substr(at, 2);
        if (pair == "\x1b[") {
            at += 2;
            while (at < line.size() && line[at] >= ' ' && line[at] < '@') ++at;
        } else if (pair == "\x1b(") {
            at += 2;
        } else if (pair == "\xc2\xa0") {
            storage += ' ';
            ++at;
        } else {
            storage += line[at];
        }
    }
    return storage;
}

}  // namespace

Input::Input(const std::string& path, std::function<void(size_t)> on_read)
    : file_{path, std::move(on_read)}, from_utf16_{nullptr, iconv_close} {
    fill_head();
    if (head_.starts_with("\xff\xfe") || mostly_zero_at(head_, 1)) {
        convert_from("UTF-16LE");
    } else if (head_.starts_with("\xfe\xff") || mostly_zero_at(head_, 0)) {
        convert_from("UTF-16BE");
    }
    constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
    while (head_.starts_with(byte_order_mark)) head_.erase(0, byte_order_mark.size());
}

void Input::fill_head() {
    while (head_.size() < chunk_bytes && read(head_)) {
    }
}

void Input::convert_from(const char* encoding) {
    iconv_t converter = iconv_open("UTF-8", encoding);
    if (reinterpret_cast<intptr_t>(converter) == -1) throw Error{std::string{"iconv here cannot read "} + encoding};
    from_utf16_.reset(converter);
    unconverted_ = std::exchange(head_, {});
    fill_head();
}

bool Input::read(std::string& text) {
    if (!from_utf16_) return file_.read(text);
    const bool more = file_.read(unconverted_);
    char* wide = unconverted_.data();
    size_t wide_bytes = unconverted_.size();
    size_t room = 2 * wide_bytes;
    text.resize(text.size() + room);
    char* narrow = text.data() + text.size() - room;
    // Half of a pair is no character, and is left out.
    while (iconv(from_utf16_.get(), &wide, &wide_bytes, &narrow, &room) == SIZE_MAX && errno == EILSEQ) {
        wide += sizeof(char16_t);
        wide_bytes -= sizeof(char16_t);
    }
    text.resize(text.size() - room);
    const size_t converted = unconverted_.size() - wide_bytes;
    unconverted_.erase(0, converted);
    return more || converted > 0;
}

std::string Input::read_all() {
    std::string text = std::exchange(head_, {});
    while (read(text)) {
        if (text.size() <= most_dump_bytes) continue;
        throw LimitExceeded{"a dump may take at most " + bytes_text(most_dump_bytes) +
                            "; make a smaller one with a lower TORCH_FR_BUFFER_SIZE"};
    }
    return text;
}

void Input::read_lines(const std::function<void(std::string_view)>& visit) {
    std::string storage;
    const auto emit = [&](std::string_view line) {
        line = plain_text(line, storage);
        if (line.find_first_not_of(" \t") != std::string_view::npos) visit(line);
    };
    const auto ends_line = [](char letter) { return letter == '\n' || letter == '\r' || letter == '\0'; };
    std::string text = std::exchange(head_, {});
    size_t searched = 0;
    do {
        auto start = text.begin();
        for (auto end = start + static_cast<ptrdiff_t>(searched);
             (end = std::find_if(end, text.end(), ends_line)) != text.end(); start = ++end) {
            emit({start, end});
        }
        text.erase(text.begin(), start);
        if (text.size() > most_line_bytes) emit(std::exchange(text, {}));
        searched = text.size();
    } while (read(text));
    // Half a line may hold half a number.
    if (!cut_off()) emit(text);
}

}  // namespace lockstep::formats
