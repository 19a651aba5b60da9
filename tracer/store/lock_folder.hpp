#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace lockstep::store {

// A part of a file's name that says which process on which host this is.
[[nodiscard]] std::string own_process_name();
// Whether the process of such a name lives. Nothing if that cannot be seen from this host.
[[nodiscard]] std::optional<bool> process_lives(std::string_view name);

// SQLite's locks, as empty files in TRACE.lock. The kernel's locks may be missing or bind one host only, and nothing
// tells which, but every host sees a file. A holder first makes its file and then looks for others, so of two that
// come at once at least one gives way. The files of a holder that has died, or has long been silent, are removed.
class LockFolder {
public:
    enum class Level : char {
        shared = 's',     // reads
        reserved = 'r',   // will write, and has the journal
        exclusive = 'x',  // writes; new readers wait even while this is still refused
    };
    enum class Answer : uint8_t { granted, busy, failed };

    [[nodiscard]] static std::string path_for(const std::string& trace) { return trace + ".lock"; }

    explicit LockFolder(const std::string& trace) : folder_{path_for(trace)} {}
    LockFolder(const LockFolder&) = delete;
    LockFolder& operator=(const LockFolder&) = delete;
    ~LockFolder() { release_all(); }

    // Shared comes first. Who cannot make files here may still read. After `failed`, errno has the cause.
    [[nodiscard]] Answer take(Level level);
    void release_all_but_shared() noexcept;
    void release_all() noexcept;
    [[nodiscard]] bool reserved_by_another() const { return another_holds("r"); }
    [[nodiscard]] bool held_by_another() const { return another_holds("srx"); }
    // Call it before each read and write. False if this holder was taken for dead, and must not touch the trace.
    [[nodiscard]] bool renew() noexcept;

private:
    [[nodiscard]] bool announce(Level level);
    void withdraw(Level level) noexcept;
    [[nodiscard]] bool another_holds(std::string_view levels) const;

    std::string folder_;
    std::string holder_;     // this one's name, new with each shared lock
    std::string own_file_;   // its last letter is set to the level at hand, so that releasing needs no memory
    std::string announced_;  // the levels that have a file
    int64_t renewed_ns_ = 0;
};

}  // namespace lockstep::store
