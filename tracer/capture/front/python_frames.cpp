#include "capture/front/python_frames.hpp"

#include <pthread.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <climits>
#include <cstring>
#include <string>

#include "capture/front/kept_errno.hpp"
#include "capture/front/python_layout.hpp"
#include "capture/front/python_lines.hpp"

namespace lockstep::capture {
namespace {

constexpr int most_frames = 1024;
constexpr int most_threads = 1 << 16;
constexpr int64_t longest_name = 4096;
constexpr int64_t longest_line_table = 1 << 20;

// What all versions have in the same place.
constexpr int object_type = 8;
constexpr int object_length = 16;
constexpr int bytes_content = 32;
constexpr int string_state = 32;
constexpr int next_thread = 8;
constexpr int code_flags = 36;  // up to 3.10, where a name does not tell that a function is nested
constexpr int nested_flag = 0x10;
constexpr uint8_t owned_by_generator = 1;
constexpr uint8_t first_owner_without_code = 3;

struct OwnMemory {
    static bool copy(void* to, const char* from, size_t bytes) { return std::memcpy(to, from, bytes) != nullptr; }
};

struct CheckedMemory {
    static bool copy(void* to, const char* from, size_t bytes) {
        const iovec local{to, bytes};
        const iovec remote{const_cast<char*>(from), bytes};
        return process_vm_readv(gettid(), &local, 1, &remote, 1, 0) == static_cast<ssize_t>(bytes);
    }
};

void append_utf8(std::string& text, uint32_t letter) {
    // Python holds a byte of a file name that is not UTF-8 as a lone surrogate.
    if (letter < 0x80 || letter - 0xdc80 < 0x80) return text.push_back(static_cast<char>(letter));
    const int following = letter < 0x800 ? 1 : letter < 0x10000 ? 2 : 3;
    text.push_back(static_cast<char>(0xff80 >> following | letter >> 6 * following));
    for (int left = following; left-- > 0;) text.push_back(static_cast<char>(0x80 | (letter >> 6 * left & 63)));
}

// The fold runs in another folder.
std::string absolute(std::string file) {
    char folder[PATH_MAX];
    if (file.starts_with('/') || file.starts_with('<') || getcwd(folder, sizeof folder) == nullptr) return file;
    return folder + ("/" + file);
}

template <typename Memory>
class Reader {
public:
    explicit Reader(const PythonInterpreter& python) : layout_{*python.layout}, code_type_{python.code_type} {}

    // 0 where it cannot be read.
    template <typename Value = const char*>
    static Value at(const char* object, int offset) {
        Value value{};
        return Memory::copy(&value, object + offset, sizeof value) ? value : Value{};
    }

    // Calls `visit` with each frame that runs Python code, and its code object.
    template <typename Visit>
    void walk(const char* thread, const Visit& visit) const {
        const char* frame = at(thread, layout_.top_frame);
        if (frame != nullptr && layout_.top_frame_within >= 0) frame = at(frame, layout_.top_frame_within);
        for (int depth = 0; frame != nullptr && depth < most_frames; ++depth, frame = at(frame, layout_.caller)) {
            if (owner_of(frame) >= first_owner_without_code) continue;
            // Since 3.14, the lowest bits of the reference are flags.
            const auto* const code = reinterpret_cast<const char*>(at<uintptr_t>(frame, layout_.code) & ~uintptr_t{7});
            if (code == nullptr || at<uintptr_t>(code, object_type) != code_type_) return;
            visit(frame, code);
        }
    }

    [[nodiscard]] int64_t instruction_of(const char* frame, const char* code) const {
        if (layout_.minor_version >= 11) {
            return static_cast<int64_t>(at<uintptr_t>(frame, layout_.instruction) -
                                        reinterpret_cast<uintptr_t>(code + layout_.code_bytes)) >>
                   1;
        }
        return at<int32_t>(frame, layout_.instruction) >> (layout_.minor_version == 9 ? 1 : 0);
    }

    [[nodiscard]] std::vector<Site> frames_of(const char* thread) const {
        std::vector<Site> frames;
        walk(thread, [&](const char* frame, const char* code) {
            const int64_t instruction = instruction_of(frame, code);
            if (!has_begun(frame, code, instruction)) return;
            std::string file = text_of(at(code, layout_.file));
            if (file.empty()) return;
            const bool nested = layout_.minor_version < 11 && (at<int32_t>(code, code_flags) & nested_flag) != 0;
            frames.push_back({.file = absolute(std::move(file)),
                              .line = python_line_at(layout_.lines, bytes_of(at(code, layout_.line_table)),
                                                     at<int32_t>(code, layout_.first_line), instruction),
                              .function = (nested ? "<locals>." : "") + text_of(at(code, layout_.name)),
                              .role = FrameRole::inner});
        });
        return frames;
    }

private:
    [[nodiscard]] uint8_t owner_of(const char* frame) const {
        return layout_.owner >= 0 ? at<uint8_t>(frame, layout_.owner) : 0;
    }

    // Python's own tracebacks leave out the others too.
    [[nodiscard]] bool has_begun(const char* frame, const char* code, int64_t instruction) const {
        return layout_.first_traceable < 0 || owner_of(frame) == owned_by_generator ||
               instruction >= at<int32_t>(code, layout_.first_traceable);
    }

    static std::string content(const char* start, int64_t bytes, int64_t most_bytes) {
        std::string text(bytes > 0 && bytes <= most_bytes ? bytes : 0, '\0');
        return Memory::copy(text.data(), start, text.size()) ? text : "";
    }

    static std::string bytes_of(const char* object) {
        return content(object + bytes_content, at<int64_t>(object, object_length), longest_line_table);
    }

    [[nodiscard]] std::string text_of(const char* string) const {
        const auto state = at<uint8_t>(string, string_state);
        const int64_t width = state >> 2 & 7;
        const bool compact = (state & 32) != 0;
        const bool ascii = (state & 64) != 0;
        const auto length = at<int64_t>(string, object_length);
        if (length < 0 || length > longest_name || width > 4) return "";
        const char* const start = !compact ? at(string, layout_.other_letters)
                                           : string + (ascii ? layout_.ascii_letters : layout_.other_letters);
        std::string letters = content(start, length * width, 4 * longest_name);
        if (ascii) return letters;
        std::string text;
        for (size_t offset = 0; offset < letters.size(); offset += width) {
            uint32_t letter = 0;
            std::memcpy(&letter, letters.data() + offset, width);
            append_utf8(text, letter);
        }
        return text;
    }

    const PythonLayout& layout_;
    uintptr_t code_type_;
};

const PythonInterpreter* readable_interpreter() {
    const PythonInterpreter* const python = python_interpreter();
    return python != nullptr && python->layout != nullptr ? python : nullptr;
}

const char* own_thread(const PythonInterpreter* python) {
    // An interpreter that ends frees the frames of its daemon threads under them.
    if (python == nullptr || (python->is_finalizing() != 0 && gettid() != getpid())) return nullptr;
    return python->own_thread();
}

// Python knows a thread by its pthread_t, which points to a struct that holds the kernel's id; -1 if it is not found.
int place_of_kernel_id() {
    const auto* const self = reinterpret_cast<const char*>(pthread_self());
    const auto id = static_cast<int32_t>(gettid());
    std::array<int32_t, 256> words{};
    CheckedMemory::copy(words.data(), self, sizeof words);
    for (size_t word = 0; word < words.size(); ++word) {
        if (words[word] == id) return static_cast<int>(word * sizeof id);
    }
    return -1;
}

// The code of a module, a notebook's cell or an exec is freed once it has run, and the next one may take its address.
uint64_t content_key(const PythonLayout& layout, const char* code) {
    using Own = Reader<OwnMemory>;
    static constexpr size_t most_bytes = 256;
    const auto key_of = [](const char* object, int start) {
        const auto length = Own::at<size_t>(object, object_length);
        return length + std::hash<std::string_view>{}({object + start, std::min(length, most_bytes)});
    };
    const char* const file = Own::at(code, layout.file);
    const bool compact_ascii = (Own::at<uint8_t>(file, string_state) & 96) == 96;
    return key_of(Own::at(code, layout.line_table), bytes_content) +
           (compact_ascii ? key_of(file, layout.ascii_letters) : 0);
}

}  // namespace

bool is_interpreter_code(const void* address) {
    const PythonInterpreter* const python = python_interpreter();
    return python != nullptr && python->contains(address);
}

bool can_read_python_frames() { return readable_interpreter() != nullptr; }

std::vector<Site> python_frames_of(long thread_id) {
    using Checked = Reader<CheckedMemory>;
    const KeptErrno kept;
    const PythonInterpreter* const python = readable_interpreter();
    const char* const interpreter = python != nullptr ? python->first_interpreter() : nullptr;
    if (interpreter == nullptr) return {};
    const char* thread = python->first_thread(interpreter);
    const int kernel_id = place_of_kernel_id();
    for (int seen = 0; thread != nullptr && kernel_id >= 0 && seen < most_threads; ++seen) {
        if (Checked::at<int32_t>(Checked::at(thread, python->layout->thread_id), kernel_id) == thread_id) {
            // A thread that is about to start has the id of the one that made it, and no frames.
            if (std::vector<Site> frames = Checked{*python}.frames_of(thread); !frames.empty()) return frames;
        }
        thread = Checked::at(thread, next_thread);
    }
    return {};
}

std::vector<Site> own_python_frames() {
    const KeptErrno kept;
    const PythonInterpreter* const python = readable_interpreter();
    const char* const thread = own_thread(python);
    return thread != nullptr ? Reader<OwnMemory>{*python}.frames_of(thread) : std::vector<Site>{};
}

uint64_t own_python_key() { return python_key_of(own_thread(readable_interpreter())); }

uint64_t python_key_of(const void* thread_state) {
    using Own = Reader<OwnMemory>;
    const PythonInterpreter* const python = readable_interpreter();
    const auto* const thread = static_cast<const char*>(thread_state);
    if (python == nullptr || thread == nullptr) return 0;
    const PythonLayout& layout = *python->layout;
    const Own reader{*python};
    uint64_t key = 0;
    const auto add = [&](uint64_t word) { key = std::rotl((key ^ word) * 0x9e3779b97f4a7c15, 29); };
    reader.walk(thread, [&](const char* frame, const char* code) {
        const auto first_line = Own::at<uint32_t>(code, layout.first_line);
        add(reinterpret_cast<uintptr_t>(code) + Own::at<uintptr_t>(code, layout.file) * 0xbf58476d1ce4e5b9);
        add(reader.instruction_of(frame, code) + (uint64_t{first_line} << 32));
        if (first_line == 1) add(content_key(layout, code));
    });
    return key;
}

}  // namespace lockstep::capture
