#include "model/text.hpp"

#include <algorithm>
#include <csignal>
#include <cstdio>

#include "model/utf8.hpp"

namespace lockstep {
namespace {

std::string with_unit(double value, const char* unit, bool whole) {
    char text[48];
    std::snprintf(text, sizeof text, "%.*f %s", whole || value >= 9.95 ? 0 : 1, value, unit);
    return text;
}

struct Character {
    uint32_t point = 0;
    size_t length = 0;  // 0 where the text does not start with UTF-8
};

Character first_character(std::string_view text) {
    const auto lead = static_cast<unsigned char>(text[0]);
    if (lead < 0x80) return {lead, 1};
    const size_t length = lead >= 0xf8 ? 0 : lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : lead >= 0xc0 ? 2 : 0;
    if (length == 0 || length > text.size()) return {};
    uint32_t point = lead & (0x7fU >> length);
    for (size_t index = 1; index < length; ++index) {
        const auto next = static_cast<unsigned char>(text[index]);
        if ((next & 0xc0) != 0x80) return {};
        point = point << 6 | (next & 0x3fU);
    }
    constexpr uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const bool surrogate = point >= 0xd800 && point < 0xe000;
    return {point, point >= smallest[length] && point <= 0x10ffff && !surrogate ? length : 0};
}

// The joiners 0x200c and 0x200d pass, since Persian, Indic scripts and emoji are written with them.
bool shows_as_itself(uint32_t point) {
    static constexpr std::pair<uint32_t, uint32_t> unsafe[] = {
        {0x00, 0x1f},        // control characters
        {0x7f, 0x9f},        // and more of them
        {0xad, 0xad},        // soft hyphen
        {0x061c, 0x061c},    // Arabic letter mark
        {0x180e, 0x180e},    // Mongolian vowel separator
        {0x200b, 0x200b},    // zero width space
        {0x200e, 0x200f},    // direction marks
        {0x2028, 0x202e},    // line and paragraph separators, direction embeddings and overrides
        {0x2060, 0x206f},    // invisible operators, direction isolates
        {0xfeff, 0xfeff},    // byte order mark
        {0xfff9, 0xfffb},    // annotations
        {0xe0000, 0xe007f},  // tags
    };
    return std::ranges::none_of(unsafe, [&](auto range) { return point >= range.first && point <= range.second; });
}

// Bytes that are not UTF-8, or are of a character that may not stay, become \xNN.
std::string escaped(std::string_view text, bool (*may_stay)(uint32_t point)) {
    std::string result;
    while (!text.empty()) {
        const auto [point, length] = first_character(text);
        if (length > 0 && may_stay(point)) {
            result += text.substr(0, length);
            text.remove_prefix(length);
        } else {
            char escape[8];
            std::snprintf(escape, sizeof escape, "\\x%02x", static_cast<unsigned char>(text[0]));
            result += escape;
            text.remove_prefix(1);
        }
    }
    return result;
}

bool has_order(const Tensor& tensor, bool fortran) {
    const size_t rank = tensor.shape.size();
    uint64_t expected = 1;
    for (size_t fast = 0; fast < rank; ++fast) {
        const size_t axis = fortran ? fast : rank - 1 - fast;
        if (tensor.shape[axis] > 1 && static_cast<uint64_t>(tensor.strides[axis]) != expected) return false;
        expected *= static_cast<uint64_t>(tensor.shape[axis]);
    }
    return true;
}

}  // namespace

std::string rank_ranges(std::span<const int32_t> ranks, size_t most_ranges) {
    std::string text;
    for (size_t first = 0, ranges = 0; first < ranks.size(); ++ranges) {
        if (ranges == most_ranges) return text + " and " + std::to_string(ranks.size() - first) + " more";
        size_t last = first;
        while (last + 1 < ranks.size() && ranks[last + 1] - 1 == ranks[last]) ++last;
        text += (first > 0 ? "," : "") + std::to_string(ranks[first]);
        if (last > first) text += "-" + std::to_string(ranks[last]);
        first = last + 1;
    }
    return text;
}

std::string ranks_text(std::span<const int32_t> ranks) {
    return (ranks.size() == 1 ? "rank " : "ranks ") + rank_ranges(ranks);
}

std::string shape_text(std::span<const int64_t> shape) {
    std::string text = "[";
    for (const int64_t length : shape) text += (text.size() > 1 ? ", " : "") + std::to_string(length);
    return text + "]";
}

std::string buffer_text(const Buffer& buffer) {
    const auto shape = buffer.shape();
    const std::string_view dtype = buffer.dtype() == Dtype::unknown ? "" : info(buffer.dtype()).name;
    return std::string{dtype} + (shape ? shape_text(*shape) : "");
}

std::string layout_text(const Tensor& tensor) {
    if (tensor.strides.size() != tensor.shape.size() || has_order(tensor, false)) return "C order";
    return has_order(tensor, true) ? "Fortran order" : "strides " + shape_text(tensor.strides);
}

std::string root_text(int32_t root) {
    if (root == no_root) return "";
    if (root == root_is_here) return "MPI_ROOT";
    return root == root_is_groupmate ? "MPI_PROC_NULL" : std::to_string(root);
}

std::string signal_name(int number) {
    static constexpr std::pair<int, const char*> names[] = {
        {SIGSEGV, "SIGSEGV"}, {SIGBUS, "SIGBUS"},   {SIGFPE, "SIGFPE"},   {SIGILL, "SIGILL"}, {SIGABRT, "SIGABRT"},
        {SIGTERM, "SIGTERM"}, {SIGKILL, "SIGKILL"}, {SIGQUIT, "SIGQUIT"}, {SIGINT, "SIGINT"}, {SIGHUP, "SIGHUP"}};
    for (const auto& [known, name] : names) {
        if (known == number) return name;
    }
    return "signal " + std::to_string(number);
}

std::string ending_text(Ending ending) {
    switch (ending.kind) {
        case EndKind::running: return "still running";
        case EndKind::exited: return "exited with status " + std::to_string(ending.code);
        case EndKind::aborted: return "aborted";
        case EndKind::crashed: return "crashed with " + signal_name(ending.code);
        case EndKind::killed: return ending.code == 0 ? "killed" : "killed by " + signal_name(ending.code);
        case EndKind::guard: return "stopped by the guard";
        case EndKind::unknown: break;
    }
    return "end unknown";
}

std::string duration_text(int64_t nanoseconds) {
    auto value = static_cast<double>(nanoseconds);
    if (value < 999.5) return with_unit(value, "ns", true);
    for (const char* unit : {"µs", "ms"}) {
        if ((value /= 1000) < 999.5) return with_unit(value, unit, false);
    }
    if ((value /= 1000) < 600) return with_unit(value, "s", false);
    return value < 36000 ? with_unit(value / 60, "min", false) : with_unit(value / 3600, "h", false);
}

std::string bytes_text(int64_t bytes) {
    auto value = static_cast<double>(bytes);
    if (value < 1024) return with_unit(value, "B", true);
    for (const char* unit : {"KiB", "MiB", "GiB"}) {
        if ((value /= 1024) < 1024) return with_unit(value, unit, false);
    }
    return with_unit(value / 1024, "TiB", false);
}

std::string printable(std::string_view text) { return escaped(text, shows_as_itself); }

bool is_utf8(std::string_view text) {
    for (size_t length = 0; !text.empty(); text.remove_prefix(length)) {
        length = first_character(text).length;
        if (length == 0) return false;
    }
    return true;
}

std::string as_utf8(std::string_view text) {
    return escaped(text, [](uint32_t) { return true; });
}

std::string shell_quoted(std::string_view text) {
    constexpr std::string_view plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,/:@%";
    if (!text.empty() && text.find_first_not_of(plain) == std::string_view::npos) return std::string{text};
    std::string quoted = "'";
    for (const char letter : text) quoted += letter == '\'' ? std::string{"'\\''"} : std::string{letter};
    return quoted + "'";
}

}  // namespace lockstep
