#pragma once

#include <cstdint>
#include <memory>

#include "model/fingerprint.hpp"

// Temporary host memory that takes the place of a program's buffer.
namespace lockstep::capture::repair {

// The bytes that one side of a call can touch, from its address. `blocks` is how many times a plain count occurs.
[[nodiscard]] Bounds touched_bytes(const Buffer& buffer, int64_t blocks, bool displaced);

// A host copy of those bytes, with the same layout.
class Mirror {
public:
    // Returns the address to pass instead.
    [[nodiscard]] const void* take(const void* address, Device device, Bounds touched);
    // Does nothing unless take was called.
    void write_back() const;

private:
    std::unique_ptr<char[]> bytes_;
    void* original_ = nullptr;
    Device device_;
    int64_t size_ = 0;
};

// Between `items` items of a type whose layout is known, and their elements end to end.
void pack(const Datatype& type, int64_t items, const void* address, char* packed);
void unpack(const Datatype& type, int64_t items, const char* packed, void* address);

// Makes unsigned integers compare in the same order when they are read as signed, and undoes that.
void flip_top_bits(char* data, int64_t elements, int element_bytes);

}  // namespace lockstep::capture::repair
