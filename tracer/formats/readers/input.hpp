#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace lockstep::formats {

// Appends the next bytes of a stream to the text, and returns false at the end.
using ByteSource = std::function<bool(std::string& text)>;

// A file, or standard input for "-". `on_read` is told the size of each piece. Throws Error.
[[nodiscard]] ByteSource open_bytes(const std::string& path, std::function<void(size_t)> on_read);

// A stream as it was before people saved it: unpacked from gzip, in UTF-8, without a byte order mark.
// Everything here throws Error.
class Input {
public:
    explicit Input(ByteSource source);

    // The first 64 KiB or so, for telling the format.
    [[nodiscard]] std::string_view head() const { return head_; }
    [[nodiscard]] std::string read_all();
    // Visits the lines that are not blank, without colour codes. Any of LF, CR and NUL ends a line.
    void read_lines(const std::function<void(std::string_view)>& visit);

private:
    void fill_head();
    // Puts a decoder between the bytes read so far and the reader.
    void decode_with(ByteSource (*decoder)(ByteSource));

    ByteSource source_;
    std::string head_;
};

}  // namespace lockstep::formats
