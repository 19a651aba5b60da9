#pragma once

#include <cstdint>
#include <string_view>

namespace lockstep::collectives {

// The finaliser of SplitMix64.
[[nodiscard]] constexpr uint64_t scramble(uint64_t bits) {
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
}

// A hash for telling whether all ranks hold the same: they do if the maximum of the digests is the complement of the
// maximum of their complements.
class Digest {
public:
    void add(uint64_t value) {
        state_ = (state_ ^ value) * 0x9e3779b97f4a7c15;
        state_ ^= state_ >> 29;
    }
    void add_text(std::string_view text) {
        for (const char letter : text) add(static_cast<unsigned char>(letter));
    }
    [[nodiscard]] int64_t value() const { return static_cast<int64_t>(state_); }

private:
    uint64_t state_ = 0x243f6a8885a308d3;
};

}  // namespace lockstep::collectives
