#pragma once

#include <cstdint>
#include <memory>

namespace lockstep::collectives {

enum class Memory : uint8_t { host, pinned, gpu };

// Aligned for any dtype. Throws an `out_of_memory` Error. The ordinal counts only for GPU memory.
[[nodiscard]] std::shared_ptr<void> allocate_bytes(Memory memory, int ordinal, int64_t bytes);

// A buffer for the length of a call. Each thread keeps a few for the next one, since fresh pages must be faulted in
// and pinning them takes milliseconds.
class Scratch {
public:
    Scratch() = default;
    Scratch(Memory memory, int ordinal, int64_t bytes);
    Scratch(Scratch&&) noexcept = default;
    Scratch& operator=(Scratch&&) noexcept = default;
    ~Scratch();

    [[nodiscard]] char* data() const { return static_cast<char*>(block_.data.get()); }

    struct Block {
        std::shared_ptr<void> data;
        int64_t bytes = 0;
        Memory memory = Memory::host;
        int ordinal = 0;
    };

private:
    Block block_;
};

}  // namespace lockstep::collectives
