#pragma once

#include <cstddef>

namespace lockstep::capture {

// Lets ordinary C++ run inside a signal handler, where the C library's heap may be locked or broken and the stack
// nearly full. Its pages take no memory until they are used. All of it is safe in a signal handler.
class ScratchMemory {
public:
    explicit ScratchMemory(size_t bytes = size_t{8} << 20) noexcept;
    ~ScratchMemory();
    ScratchMemory(const ScratchMemory&) = delete;
    ScratchMemory& operator=(const ScratchMemory&) = delete;

    // Runs `work` with signals blocked, on a stack in this memory, from which operator new then takes too. What it
    // makes with new lasts as long as this does; other code may read that but never destroy it. `work` is left out or
    // cut short where there is not enough memory.
    template <typename Work>
    void run(const Work& work) noexcept {
        run([](const void* erased) { (*static_cast<const Work*>(erased))(); }, &work);
    }

    // For operator new and operator delete.
    [[nodiscard]] void* take(size_t bytes) noexcept;
    [[nodiscard]] bool holds(const void* address) const noexcept;

private:
    void run(void (*function)(const void*), const void* argument) noexcept;

    char* start_ = nullptr;
    size_t bytes_;
    size_t used_;
};

}  // namespace lockstep::capture
