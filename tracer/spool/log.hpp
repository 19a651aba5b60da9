#pragma once

#include <span>
#include <string>

#include "spool/file.hpp"
#include "spool/header.hpp"
#include "spool/window.hpp"

namespace lockstep::spool {

// What stops a recording: an errno.
struct Failure {
    int error_number = 0;
};

// The writer's side of a spool file. From freeze to thaw, one thread has the log to itself; these and the functions
// between them throw Failure. The others are for any thread at any time.
class Log {
public:
    // The file appears under its name with a whole header, or not at all.
    Log(const std::string& folder, Identity identity, bool use_counter, bool avoid_mapping, Window& window);
    ~Log();
    Log(const Log&) = delete;
    Log& operator=(const Log&) = delete;

    // Keeps other threads out of the window, and waits for those that have a slot to fill it.
    void freeze();
    [[nodiscard]] Position next() const { return next_; }
    // The slots left in the segment; 0 before a new one.
    [[nodiscard]] uint64_t room() const { return segment_end_ - next_; }
    void start_segment();
    // Whole records, with their heads made for the positions from next() on.
    void append(std::span<const Slot> slots);
    // Whether it is time for a calibration pair. Only the first to ask is told so.
    [[nodiscard]] bool pair_due() { return pair_due_.exchange(false); }
    void thaw();

    [[nodiscard]] const Ring& ring() const { return identity_.ring; }
    [[nodiscard]] const std::string& path() const { return path_; }
    [[nodiscard]] Header& header() { return *header_; }
    // These two are safe in a signal handler.
    void set(Live word, uint64_t value) noexcept;
    void save_signs_of_life() noexcept;
    // For one thread, a few times a second: keeps the clock calibrated, and makes the file's content visible to other
    // hosts. Throws Failure if the file is gone.
    void beat();
    void flush() noexcept;
    // In a forked child, lets go of the parent's file.
    void disown() noexcept;

private:
    void create(const std::string& temporary_path);
    void check_file() const;
    void prepare(Position written_until);
    void map_window();
    void unmap() noexcept;

    Identity identity_;
    std::string path_;
    File file_;
    uint64_t inode_ = 0;
    bool use_counter_;
    bool mapped_;
    Header* header_ = nullptr;
    Window& window_;
    uint64_t window_slots_;

    Position next_ = 0;
    Position segment_end_ = 0;
    Position prepared_ = 0;
    Position window_end_ = 0;
    Position mapped_until_ = 0;
    std::atomic<bool> pair_due_ = false;

    // The beating thread's.
    uint64_t state_at_beat_ = 0;
    uint64_t state_at_flush_ = 0;
    int64_t flushed_ns_ = 0;
};

}  // namespace lockstep::spool
