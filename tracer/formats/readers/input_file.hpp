#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

struct gzFile_s;

namespace lockstep::formats {

inline constexpr size_t chunk_bytes = size_t{64} << 10;

// The bytes of a file, or of standard input for "-", unpacked if they are gzip. Everything here throws Error.
class InputFile {
public:
    // `on_read` is told how many more bytes of the file itself have been read.
    InputFile(const std::string& path, std::function<void(size_t)> on_read);
    InputFile(const InputFile&) = delete;
    InputFile& operator=(const InputFile&) = delete;
    ~InputFile();

    // Appends the next bytes to the text, and returns false at the end.
    bool read(std::string& text);
    // Whether the end came in the middle of gzip data.
    [[nodiscard]] bool cut_off() const { return cut_off_; }

private:
    class Relay;

    void count(size_t unpacked_bytes);

    std::function<void(size_t)> on_read_;
    std::unique_ptr<Relay> relay_;
    gzFile_s* file_ = nullptr;
    int64_t start_ = 0;
    int64_t packed_bytes_ = 0;
    int64_t unpacked_bytes_ = 0;
    bool cut_off_ = false;
};

}  // namespace lockstep::formats
