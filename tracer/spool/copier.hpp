#pragma once

#include "spool/relay_memory.hpp"

namespace lockstep::spool {

// Copies a spool from the host's memory to its file. The copier's process has one and the rank another, and they take
// turns. Trouble with the file is left in RelayMemory::failure.
//
// What is written goes to the host's page cache, which outlives every process, and is synced to the file server less
// often. Pages get there in any order, so Live::taken only ever names what has been synced.
class Copier {
public:
    explicit Copier(RelayMemory& memory) : memory_{memory} {}

    // Writes what is new. False if the other process has kept the turn for a second. Safe in a signal handler.
    bool copy(int descriptor) noexcept { return copy(descriptor, Writers::running); }
    // Copies, and syncs if that is due. For one thread.
    void keep_up(int descriptor) noexcept;
    // Once nothing more is recorded: copies all, syncs it, and then says so in the file.
    void finish(int descriptor) noexcept;

private:
    enum class Writers : uint8_t { running, gone };
    using WaitWords = uint64_t[WaitSlot::word_count];

    bool copy(int descriptor, Writers writers) noexcept;
    [[nodiscard]] Position find_end(Writers writers, bool& between_records) const noexcept;
    void copy_log(int descriptor, Position end) noexcept;
    [[nodiscard]] bool claim(int descriptor, Position claimed) noexcept;
    [[nodiscard]] bool copy_wait(int descriptor, size_t index, uint64_t since_before) noexcept;
    [[nodiscard]] bool copy_live_words(int descriptor, uint64_t ending) noexcept;
    [[nodiscard]] bool is_lagging() const noexcept;
    void look_for_truncation(int descriptor) noexcept;
    void sync(int descriptor) noexcept;
    void fail(int error_number) noexcept;

    RelayMemory& memory_;
    int64_t synced_ns_ = 0;
    uint64_t synced_revision_ = 0;
};

}  // namespace lockstep::spool
