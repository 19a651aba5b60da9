#include "model/text.hpp"

#include <algorithm>
#include <csignal>
#include <cstdio>

namespace lockstep {
namespace {

std::string with_unit(double value, const char* unit, bool whole) {
    char text[48];
    std::snprintf(text, sizeof text, "%.*f %s", whole || value >= 9.95 ? 0 : 1, value, unit);
    return text;
}

// The length of the printable UTF-8 character that the text starts with, or 0.
size_t printable_length(std::string_view text) {
    const auto lead = static_cast<unsigned char>(text[0]);
    if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
    const size_t length = lead >= 0xf8 ? 0 : lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : lead >= 0xc0 ? 2 : 0;
    if (length == 0 || length > text.size()) return 0;
    uint32_t point = lead & (0x7fU >> length);
    for (size_t index = 1; index < length; ++index) {
        const auto next = static_cast<unsigned char>(text[index]);
        if ((next & 0xc0) != 0x80) return 0;
        point = point << 6 | (next & 0x3fU);
    }
    // 0x80 to 0x9f are control characters too.
    constexpr uint32_t smallest[] = {0, 0, 0xa0, 0x800, 0x10000};
    const bool surrogate = point >= 0xd800 && point < 0xe000;
    return point >= smallest[length] && point <= 0x10ffff && !surrogate ? length : 0;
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

std::string printable(std::string_view text) {
    std::string result;
    while (!text.empty()) {
        const size_t length = printable_length(text);
        if (length > 0) {
            result += text.substr(0, length);
        } else {
            char escape[8];
            std::snprintf(escape, sizeof escape, "\\x%02x", static_cast<unsigned char>(text[0]));
            result += escape;
        }
        text.remove_prefix(std::max<size_t>(length, 1));
    }
    return result;
}

std::string shell_quoted(std::string_view text) {
    constexpr std::string_view plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,/:@%";
    if (!text.empty() && text.find_first_not_of(plain) == std::string_view::npos) return std::string{text};
    std::string quoted = "'";
    for (const char letter : text) quoted += letter == '\'' ? std::string{"'\\''"} : std::string{letter};
    return quoted + "'";
}

}  // namespace lockstep
