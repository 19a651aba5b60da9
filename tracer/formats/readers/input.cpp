#include "formats/readers/input.hpp"

#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <utility>

#include "formats/readers/limits.hpp"
#include "model/text.hpp"

namespace lockstep::formats {
namespace {

constexpr size_t chunk_bytes = size_t{64} << 10;
constexpr std::string_view gzip_magic = "\x1f\x8b";

class Gunzip {
public:
    explicit Gunzip(ByteSource packed) : packed_{std::move(packed)} {
        constexpr int expect_gzip_header = 16;
        if (inflateInit2(&stream_, MAX_WBITS + expect_gzip_header) != Z_OK) throw std::bad_alloc{};
    }
    Gunzip(const Gunzip&) = delete;
    Gunzip& operator=(const Gunzip&) = delete;
    ~Gunzip() { inflateEnd(&stream_); }

    // An archive that was cut off just ends, as a plain log would.
    bool read(std::string& text) {
        if (stream_.avail_in == 0 && !output_pending_ && !refill()) return false;
        if (member_ended_) {
            if (*stream_.next_in != static_cast<Bytef>(gzip_magic[0])) return false;  // padding
            inflateReset(&stream_);
        }
        const size_t start = text.size();
        const uInt available = stream_.avail_in;
        text.resize(start + chunk_bytes);
        stream_.next_out = reinterpret_cast<Bytef*>(text.data() + start);
        stream_.avail_out = chunk_bytes;
        const int status = inflate(&stream_, Z_NO_FLUSH);
        text.resize(text.size() - stream_.avail_out);
        if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) throw Error{"its gzip data is damaged"};
        member_ended_ = status == Z_STREAM_END;
        output_pending_ = !member_ended_ && stream_.avail_out == 0;
        count(available - stream_.avail_in, text.size() - start);
        return true;
    }

private:
    bool refill() {
        chunk_.clear();
        while (chunk_.empty()) {
            if (!packed_(chunk_)) return false;
        }
        stream_.next_in = reinterpret_cast<Bytef*>(chunk_.data());
        stream_.avail_in = static_cast<uInt>(chunk_.size());
        return true;
    }

    void count(size_t packed, size_t unpacked) {
        packed_bytes_ += static_cast<int64_t>(packed);
        unpacked_bytes_ += static_cast<int64_t>(unpacked);
        if (unpacked_bytes_ < gzip_ratio_applies_from || unpacked_bytes_ / most_gzip_ratio < packed_bytes_) return;
        throw LimitExceeded{"it unpacks to over " + std::to_string(most_gzip_ratio) +
                            " times its size; if it really is a log, unpack it with gunzip first"};
    }

    ByteSource packed_;
    std::string chunk_;
    z_stream stream_{};
    bool member_ended_ = false;
    bool output_pending_ = false;
    int64_t packed_bytes_ = 0;
    int64_t unpacked_bytes_ = 0;
};

ByteSource gunzipped(ByteSource packed) {
    return [gunzip = std::make_shared<Gunzip>(std::move(packed))](std::string& text) { return gunzip->read(text); };
}

void append_utf8(std::string& text, uint32_t point) {
    const int following = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
    constexpr uint32_t lead_bits[] = {0, 0xc0, 0xe0, 0xf0};
    text += static_cast<char>(lead_bits[following] | point >> (6 * following));
    for (int left = following - 1; left >= 0; --left) text += static_cast<char>(0x80 | (point >> (6 * left) & 0x3f));
}

template <bool BigEndian>
ByteSource from_utf16(ByteSource wide) {
    return [wide = std::move(wide), pending = std::string{}, high = uint32_t{0}](std::string& text) mutable {
        if (!wide(pending)) return false;
        size_t at = 0;
        for (; at + 1 < pending.size(); at += 2) {
            const uint32_t unit = static_cast<uint8_t>(pending[at + (BigEndian ? 0 : 1)]) * 256U +
                                  static_cast<uint8_t>(pending[at + (BigEndian ? 1 : 0)]);
            const uint32_t previous = std::exchange(high, unit >= 0xd800 && unit < 0xdc00 ? unit : 0);
            if (unit < 0xd800 || unit >= 0xe000) {
                append_utf8(text, unit);
            } else if (previous != 0 && high == 0) {
                append_utf8(text, 0x10000 + ((previous - 0xd800) << 10) + (unit - 0xdc00));
            }
        }
        pending.erase(0, at);
        return true;
    };
}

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

ByteSource open_bytes(const std::string& path, std::function<void(size_t)> on_read) {
    std::FILE* const opened = path == "-" ? stdin : std::fopen(path.c_str(), "rbe");
    if (opened == nullptr) throw Error{std::strerror(errno)};
    const std::shared_ptr<std::FILE> file{opened, [](std::FILE* stream) {
                                              if (stream != stdin) std::fclose(stream);
                                          }};
    return [file, on_read = std::move(on_read)](std::string& text) {
        const size_t start = text.size();
        text.resize(start + chunk_bytes);
        const size_t got = std::fread(text.data() + start, 1, chunk_bytes, file.get());
        text.resize(start + got);
        if (std::ferror(file.get()) != 0) throw Error{std::strerror(errno)};
        on_read(got);
        return got > 0;
    };
}

Input::Input(ByteSource source) : source_{std::move(source)} {
    fill_head();
    if (head_.starts_with(gzip_magic)) decode_with(gunzipped);
    if (head_.starts_with("\xff\xfe") || mostly_zero_at(head_, 1)) {
        decode_with(from_utf16<false>);
    } else if (head_.starts_with("\xfe\xff") || mostly_zero_at(head_, 0)) {
        decode_with(from_utf16<true>);
    }
    constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
    while (head_.starts_with(byte_order_mark)) head_.erase(0, byte_order_mark.size());
}

void Input::fill_head() {
    while (head_.size() < chunk_bytes && source_(head_)) {
    }
}

void Input::decode_with(ByteSource (*decoder)(ByteSource)) {
    source_ = decoder([head = std::exchange(head_, {}), source = std::move(source_)](std::string& text) mutable {
        if (head.empty()) return source(text);
        text += std::exchange(head, {});
        return true;
    });
    fill_head();
}

std::string Input::read_all() {
    std::string text = std::exchange(head_, {});
    while (source_(text)) {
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
    } while (source_(text));
    emit(text);
}

}  // namespace lockstep::formats
