#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

namespace lockstep::capture {

// Reads this process's memory at addresses that may be wrong, without a fault. It keeps the pages that it has read.
class CheckedMemory {
public:
    CheckedMemory();

    [[nodiscard]] bool read(uintptr_t address, void* bytes, size_t count);
    template <typename Value>
    [[nodiscard]] std::optional<Value> get(uintptr_t address) {
        Value value{};
        return read(address, &value, sizeof value) ? std::optional{value} : std::nullopt;
    }
    // Up to a zero byte, or as far as it can be read.
    [[nodiscard]] std::string text(uintptr_t address, size_t most_bytes);
    // Before reading what may have changed.
    void forget();

private:
    static constexpr size_t page_bytes = 4096;
    static constexpr size_t page_count = 61;
    struct Pages {
        uintptr_t addresses[page_count];  // 0 for none
        char bytes[page_count][page_bytes];
    };

    std::unique_ptr<Pages> pages_;
};

// Reads values one after the other. What cannot be read is 0.
struct Cursor {
    CheckedMemory* memory;
    uintptr_t address;
    bool failed = false;

    template <typename Value>
    Value get() {
        const std::optional<Value> value = memory->get<Value>(address);
        address += sizeof(Value);
        failed |= !value;
        return value.value_or(Value{});
    }
};

}  // namespace lockstep::capture
