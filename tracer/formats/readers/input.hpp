#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "formats/readers/input_file.hpp"

namespace lockstep::formats {

// A stream as it was before people saved it: unpacked from gzip, in UTF-8, without a byte order mark.
// Everything here throws Error.
class Input {
public:
    // As for InputFile.
    Input(const std::string& path, std::function<void(size_t)> on_read);

    // The first 64 KiB or so, for telling the format.
    [[nodiscard]] std::string_view head() const { return head_; }
    [[nodiscard]] std::string read_all();
    // Visits the lines that are not blank, without colour codes. Any of LF, CR and NUL ends a line.
    void read_lines(const std::function<void(std::string_view)>& visit);
    // Whether what has been read ends in the middle of gzip data.
    [[nodiscard]] bool cut_off() const { return file_.cut_off(); }

private:
    void fill_head();
    // Also converts what has been read so far.
    void convert_from(const char* encoding);
    bool read(std::string& text);

    InputFile file_;
    std::unique_ptr<void, int (*)(void*)> from_utf16_;
    std::string unconverted_;
    std::string head_;
};

}  // namespace lockstep::formats
