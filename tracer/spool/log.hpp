#pragma once

#include <memory>
#include <span>
#include <string>

#include "spool/header.hpp"
#include "spool/kept_file.hpp"
#include "spool/window.hpp"

namespace lockstep::spool {

class Relay;

// What stops a recording: an errno.
struct Failure {
    int error_number = 0;
};

// The writer's side of a spool file. From freeze to thaw, one thread has the log to itself; these and the functions
// between them throw Failure. The others are for any thread at any time.
class Log {
public:
    // The file appears under its name with a whole header, or not at all.
    // Where it cannot be mapped, a Relay fills it, with the program `copier` if one is named.
    Log(const std::string& folder, Identity identity, bool use_counter, bool avoid_mapping, Window& window,
        const std::string& copier = {});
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
    // Makes room for it in the file. Call it once.
    [[nodiscard]] MessageRing* open_message_ring();
    void thaw();

    [[nodiscard]] const Ring& ring() const { return identity_.ring; }
    [[nodiscard]] uint64_t history_bytes() const { return identity_.history_bytes; }
    [[nodiscard]] int copier_error() const { return copier_error_; }
    [[nodiscard]] const SnapshotArea& snapshots() const { return identity_.snapshots; }
    [[nodiscard]] const MessageArea& message_area() const { return identity_.messages; }
    [[nodiscard]] int64_t calls_entered() const { return window_.calls(); }
    [[nodiscard]] const std::string& path() const { return path_; }
    [[nodiscard]] Header& header() { return *header_; }
    // These five are safe in a signal handler. With the first two, the file has all that was recorded so far.
    void flush() noexcept;
    void set(Live word, uint64_t value) noexcept;
    void note_signs_of_life() noexcept;
    // Opens the file again if the job has closed its descriptor. Only for the job's own threads.
    int restore_descriptor() noexcept { return file_.restore(); }
    // If the address lies in a mapping of the file, which has then been truncated, puts plain memory in its place.
    [[nodiscard]] bool absorb_fault(const void* address) noexcept;
    // For one thread, a few times a second: keeps the clock calibrated. Throws Failure if the file is gone, truncated
    // or cannot be written.
    void beat();
    // Brings the file up to date, and throws as beat() does.
    void verify();
    // In a forked child, lets go of the parent's file.
    void disown() noexcept;

private:
    void create(const std::string& temporary_path);
    [[nodiscard]] int descriptor();
    void check_file(int descriptor);
    void wait_until_published(const Slot& slot);
    void write(uint64_t offset, const void* bytes, size_t count);
    void abandon_header() noexcept;
    void prepare(Position written_until);
    void map_window();
    void unmap() noexcept;

    Identity identity_;
    std::string path_;
    KeptFile file_;
    std::atomic<uint64_t> file_bytes_ = 0;
    std::atomic<bool> truncated_ = false;
    std::atomic<bool> header_abandoned_ = false;
    bool use_counter_;
    std::unique_ptr<Relay> relay_;  // null where the file is mapped
    int copier_error_ = 0;
    Header* header_ = nullptr;
    std::atomic<MessageRing*> messages_ = nullptr;
    Window& window_;
    uint64_t window_slots_;

    Position next_ = 0;
    Position segment_end_ = 0;
    Position prepared_ = 0;
    Position window_end_ = 0;
    Position mapped_until_ = 0;
    std::atomic<bool> pair_due_ = false;
};

}  // namespace lockstep::spool
