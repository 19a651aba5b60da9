#pragma once

#include <cstdint>
#include <cstdio>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "analysis/checker/checked_run.hpp"

// A run in the terms of OTF2, but without its library. Ids are indexes, and no_id stands for none.
namespace lockstep::otf2 {

// Gives equal values one id, counting from 0.
template <typename Value>
class Table {
public:
    uint32_t id_of(Value value) {
        const auto [entry, is_new] = ids_.try_emplace(std::move(value), size());
        if (is_new) values_.push_back(&entry->first);
        return entry->second;
    }
    [[nodiscard]] uint32_t size() const { return static_cast<uint32_t>(values_.size()); }
    [[nodiscard]] const Value& operator[](uint32_t id) const { return *values_[id]; }

private:
    std::map<Value, uint32_t> ids_;
    std::vector<const Value*> values_;
};

struct Region {
    enum class Kind : uint8_t { own_line, library_entry, collective, message };

    Kind kind = Kind::own_line;
    Op op = Op::unknown;
    uint32_t name = no_id;
    uint32_t function = no_id;
    uint32_t file = no_id;
    int32_t line = 0;

    auto operator<=>(const Region&) const = default;
};

// The texts come first.
enum class Attribute : uint8_t { comm, data, reduce_op, label, module, unfinished, seq, step, peer, tag };

// What the calls or messages of one context share.
struct Look {
    std::vector<uint32_t> regions;  // the outermost caller first, and the call itself last
    std::vector<std::pair<Attribute, uint32_t>> texts;

    auto operator<=>(const Look&) const = default;
};

// Its groups list only the members that the trace has, so a member's rank here may be lower than it was.
struct Communicator {
    uint32_t name = no_id;
    uint32_t parent = no_id;
    uint32_t group = no_id;
    uint32_t remote_group = no_id;
};

// A time that a thread spent in one call. Times are on the corrected clock.
struct Span {
    enum class Kind : uint8_t { call, composite, message, wait };
    // What it moves. Tools match these by counting, so only those that are sure to have their counterparts have one.
    enum class Transfer : uint8_t { none, collective, send, receive };

    int64_t begin_ns = 0;
    int64_t end_ns = 0;
    uint32_t thread = 0;
    uint32_t look = no_id;
    uint32_t unfinished = no_id;  // how the process ended, if it did so before this was done
    Kind kind = Kind::call;
    bool is_part = false;
    bool blocks = true;  // the transfer ends with the span
    Transfer transfer = Transfer::none;
    int64_t done_ns = 0;  // when the transfer ended
    uint32_t comm = no_id;
    int32_t comm_peer = no_root;  // or the root, which may be one of those that are no rank
    uint64_t sent_bytes = 0;
    uint64_t received_bytes = 0;
    int64_t seq = -1, step = -1, peer = -1, tag = -1;  // negative for none
};

// Calls come page by page and messages after them, but OTF2 wants each thread's in the order of time. So they wait in a
// file, and only one process's are in memory at once. Throws Error.
class SpanFile {
public:
    SpanFile(const std::string& folder, size_t processes);

    void append(ProcessId process, const std::vector<Span>& spans);
    // By thread, and then by time.
    [[nodiscard]] std::vector<Span> read(ProcessId process) const;

private:
    [[noreturn]] void fail() const;

    std::string folder_;
    std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, std::fclose};
    off_t end_ = 0;
    std::vector<std::vector<std::pair<off_t, size_t>>> extents_;
};

struct Timeline {
    explicit Timeline(SpanFile file) : spans{std::move(file)} {}

    // Printable, and cut to what a record can hold.
    uint32_t text_id(std::string_view text);

    SpanFile spans;
    std::vector<ProcessId> processes;  // by world and rank; groups hold indexes into this
    Table<std::string> texts;
    Table<Region> regions;
    Table<Look> looks;
    Table<std::vector<uint64_t>> groups;
    std::vector<Communicator> comms;
    std::optional<int64_t> first_ns;
};

// `folder` is for the file of spans.
[[nodiscard]] Timeline timeline_of(const CheckedRun& run, const std::string& folder);

// Writes FOLDER/NAME.otf2, FOLDER/NAME.def, FOLDER/NAME.marker and FOLDER/NAME/. Only a build with the library has it.
void write_archive(const Excerpt& verdict, Timeline& timeline, const std::string& folder, const std::string& name);

}  // namespace lockstep::otf2
