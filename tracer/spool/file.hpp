#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

namespace lockstep::spool {

// Each locks a byte of its own.
enum class Holder : uint8_t { owner, copier };

// Owns a file descriptor.
class File {
public:
    File() = default;
    // False, with errno set, if the file cannot be opened. A new file is private to its owner.
    File(const std::string& path, int flags);
    // Takes over a descriptor, or -1.
    explicit File(int descriptor);
    File(File&& other) noexcept : descriptor_{std::exchange(other.descriptor_, -1)} {}
    File& operator=(File other) noexcept {
        std::swap(descriptor_, other.descriptor_);
        return *this;
    }
    ~File();

    explicit operator bool() const { return descriptor_ >= 0; }
    [[nodiscard]] int descriptor() const { return descriptor_; }

    // Fewer bytes than asked for only at the end of the file or after an error.
    size_t read(uint64_t offset, void* bytes, size_t count) const noexcept;
    // As write_at.
    [[nodiscard]] bool write(uint64_t offset, const void* bytes, size_t count) const noexcept;

    // Takes a lock that lasts as long as this descriptor, and is the sign that its holder lives.
    [[nodiscard]] bool hold(Holder holder = Holder::owner) const noexcept;
    // Whether another descriptor holds the file, as this holder or as any; nothing where the file system has no locks.
    [[nodiscard]] std::optional<bool> held(std::optional<Holder> holder = std::nullopt) const noexcept;

private:
    int descriptor_ = -1;
};

// False, with errno set, on failure. Past the file size limit it fails without raising SIGXFSZ.
[[nodiscard]] bool write_at(int descriptor, uint64_t offset, const void* bytes, size_t count) noexcept;
// For a range that has been written before. Safe in a signal handler.
[[nodiscard]] bool overwrite_at(int descriptor, uint64_t offset, const void* bytes, size_t count) noexcept;

// Up to `most` bytes from the start of a file; empty if it cannot be read.
[[nodiscard]] std::string read_start(const std::string& path, size_t most);
[[nodiscard]] std::string error_text(int error_number);

}  // namespace lockstep::spool
