#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "replay/plan/layout.hpp"

namespace lockstep::replay {

// A call's buffer between two guard zones. All of it starts out untouched.
class GuardedBuffer {
public:
    GuardedBuffer(Footprint footprint, int64_t guard_bytes);
    GuardedBuffer(const GuardedBuffer&) = delete;
    GuardedBuffer& operator=(const GuardedBuffer&) = delete;
    ~GuardedBuffer();

    // What offsets count from. It need not lie within the buffer.
    [[nodiscard]] std::byte* origin() const { return all_.data() + guard_bytes_ - footprint_.span.lower; }
    [[nodiscard]] std::span<std::byte> with_guards() const { return all_; }
    [[nodiscard]] bool sparse() const { return footprint_.sparse(); }

    void clear(const Layout& layout) const;
    // Describes any bytes that no longer hold the fill pattern, and restores them. Clear the call's own data first.
    [[nodiscard]] std::string find_stray_writes() const;
    // Makes memory before the origin inaccessible. An overflowed displacement points there, and must crash the replay
    // as it did the program.
    void fence_off_negative_offsets(bool fenced) const;

private:
    Footprint footprint_;
    int64_t guard_bytes_;
    std::span<std::byte> all_;
};

}  // namespace lockstep::replay
