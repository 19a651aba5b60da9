#pragma once

#include <cstdint>
#include <string_view>

namespace lockstep {

// Communicator identities in spools are built from these, so their results must never change.
[[nodiscard]] constexpr uint64_t scramble(uint64_t value) {
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
    value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
    return value ^ (value >> 31);
}

template <typename... Integers>
[[nodiscard]] constexpr uint64_t hash_of(Integers... values) {
    uint64_t state = 0;
    ((state = scramble(state + 0x9e3779b97f4a7c15 + scramble(static_cast<uint64_t>(values)))), ...);
    return state;
}

[[nodiscard]] constexpr uint64_t hash_text(std::string_view text) {
    uint64_t state = text.size();
    for (const char letter : text) state = (state ^ static_cast<unsigned char>(letter)) * 0x100000001b3;
    return scramble(state);
}

}  // namespace lockstep
