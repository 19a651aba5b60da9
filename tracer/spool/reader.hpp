#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "spool/file.hpp"
#include "spool/header.hpp"

namespace lockstep::spool {

// The file ends before its log does.
class CutShort : public Damage {
public:
    using Damage::Damage;
};

// Not even the header can be read. The message begins with the path.
class Unreadable : public Error {
public:
    using Error::Error;
};

enum class Liveness : uint8_t {
    alive,
    silent,  // on another host, with no sign of life for a minute: probably dead, but it may yet write more
    gone,    // nothing more will be written
};

// A thread's wait as the spool has it.
struct RawWait {
    struct Target {
        WaitKind kind = WaitKind::receive;
        int32_t peer = unknown_rank;
        int32_t tag = -1;
        std::optional<Key> comm_end;
        Position call = no_position;
    };
    std::string function;
    uint32_t thread = 0;
    std::optional<Key> call_site;
    uint64_t since_ticks = 0;
    bool any = false;
    bool incomplete = false;
    std::vector<Target> targets;
};

struct Item {
    Position position = 0;
    Slot slot;
    std::string_view body;  // of a record; valid until the next item

    [[nodiscard]] RecordKind kind() const { return static_cast<RecordKind>(low_bits(slot.stamp(), record_kind_bits)); }
};

// Reads a spool file as it is at one moment, while its process may be writing to it.
class Reader {
public:
    // Null if there is no such file. Throws Unreadable, or another Error if it is of a newer format.
    // With `job_ended`, a process counts as gone unless it is seen to live. If it has ended and its copier has not,
    // this waits for the copier, for a few seconds at most.
    [[nodiscard]] static std::unique_ptr<Reader> open(const std::string& path, bool job_ended);

    [[nodiscard]] const Identity& identity() const { return identity_; }
    [[nodiscard]] Liveness liveness() const { return liveness_; }
    [[nodiscard]] Ending ending() const;
    // Whether the process and its copier were lost together, while calls or messages were on their way to the file.
    [[nodiscard]] bool may_lack_end() const;
    // On the process's monotonic clock.
    [[nodiscard]] int64_t last_seen_ns() const { return last_seen_ns_; }
    [[nodiscard]] double ns_per_tick() const;
    [[nodiscard]] uint64_t busy_threads() const { return header_.get(Live::busy_threads); }
    // The errno that stopped the recording, or 0.
    [[nodiscard]] int failure() const { return static_cast<int>(header_.get(Live::failure)); }
    // Those that were on when the file was opened and still are, so they fit whatever has been read in between.
    [[nodiscard]] std::vector<RawWait> waits() const;
    [[nodiscard]] uint64_t wait_activity() const { return header_.wait_activity(); }
    // As in SnapshotArea. Stacks are no activity.
    [[nodiscard]] uint64_t snapshot_stamp() const { return identity_.snapshots.stamp(file_); }
    [[nodiscard]] SnapshotArea::Content snapshot() const { return identity_.snapshots.read(file_); }
    // As in MessageArea.
    [[nodiscard]] MessageArea::Glance glance_at_messages() const;
    [[nodiscard]] std::optional<MessageArea::Content> latest_messages() const;
    // How far the log reached at the last sign of life.
    [[nodiscard]] Position taken() const { return std::min(header_.get(Live::taken), end_); }

    // The log lies between these; its last part may be unwritten.
    [[nodiscard]] Position oldest() const {
        return std::max(identity_.ring.oldest(header_.get(Live::claimed)), skipped_);
    }
    [[nodiscard]] Position end() const { return end_; }

    // Whether the writer has gone past position() since.
    [[nodiscard]] bool log_has_grown() const;

    // Treats all but the last segment or two as overwritten.
    void skip_to_newest();
    void seek(Position position);
    // Where the next item is looked for.
    [[nodiscard]] Position position() const { return position_; }
    // False where the log ends for now. Throws Damage once the process has ended; until then, what looks wrong may just
    // be half written.
    bool next(Item& item);

private:
    Reader(File file, const std::string& path, bool job_ended);
    void read_header(const std::string& path);
    void judge_liveness(std::optional<bool> held, bool job_ended);
    [[nodiscard]] CopyState copy_state() const { return static_cast<CopyState>(header_.get(Live::copy)); }
    [[nodiscard]] bool is_final() const { return header_.get(Live::closed) != 0 || copy_state() == CopyState::final; }
    [[nodiscard]] bool messages_have_arrived() const;
    // For a slot at position() that cannot be read: whether its page may simply not have reached the file server. If
    // so, the log ends here for now.
    bool stop_if_unsynced();
    // The next `count` slots, or null if they cannot be had yet.
    const Slot* fetch(uint64_t count);
    // Decides about a slot that is unwritten or invalid, and returns whether to go on from position().
    bool recover(uint64_t torn_slots);
    // Whether the header vouches for slots from this position on.
    [[nodiscard]] bool was_written(Position position) const;
    [[nodiscard]] bool has_blank_sector(uint64_t slots) const;
    // For the item at position(), which takes this many slots.
    [[noreturn]] void refuse(uint64_t slots = 1) const;

    File file_;
    Header header_{};
    Identity identity_;
    Liveness liveness_ = Liveness::alive;
    int64_t last_seen_ns_ = 0;
    uint64_t file_bytes_ = 0;

    Position skipped_ = 0;
    Position end_ = 0;
    Position position_ = 0;
    Position buffer_start_ = 0;
    std::vector<Slot> buffer_;
    uint64_t read_slots_ = 1024;
    bool after_hole_ = false;
    bool awaits_copier_ = false;
    bool header_is_ahead_ = false;  // of the log, so that it does not fit what has been read
};

}  // namespace lockstep::spool
