#pragma once

#include <span>
#include <string>

#include "spool/copier.hpp"
#include "spool/kept_file.hpp"

namespace lockstep::spool {

// The rank's side of a spool whose file cannot be mapped, as on NFS. The rank writes to the host's memory, and a
// process that outlives it, the copier, takes that to the file. The memory has no name, so it goes with the last of the
// two. The rank copies for itself when its ring is full, when it ends, and when the copier has failed to come.
class Relay {
public:
    // Throws Failure.
    Relay(const Identity& identity, KeptFile& file);
    ~Relay();
    Relay(const Relay&) = delete;
    Relay& operator=(const Relay&) = delete;

    [[nodiscard]] RelayMemory& memory() { return memory_; }
    // Call it once, when the file has its header and its name. Gives 0, or the errno that kept the copier from
    // starting.
    int start_copier(const std::string& program, const std::string& path);

    // These three are for a frozen log, which ends at `next`, and throw Failure. The first gives the position up to
    // which threads may fill slots.
    [[nodiscard]] Position make_room(Position next);
    void append(Position next, std::span<const Slot> slots);
    void leave_blank(Position until);

    // Throws Failure if the file cannot be written.
    void check() const;
    // For one thread, a few times a second. Throws likewise.
    void beat();
    // A scheduler may kill the copier as soon as the rank has ended. Safe in a signal handler.
    void copy_now() noexcept { copier_.copy(file_.descriptor()); }
    void finish() noexcept { copier_.finish(file_.descriptor()); }

private:
    [[nodiscard]] RelayMemory& map_memory();
    void clear_more();

    KeptFile& file_;
    File for_copier_;
    int sharing_error_ = 0;
    RelayMemory& memory_;
    Copier copier_{memory_};
};

}  // namespace lockstep::spool
